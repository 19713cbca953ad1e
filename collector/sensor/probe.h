/* What this host supports, for `custody doctor`. */
#pragma once

#include "base/bytes.h"

struct cu_probe {
    const char *name;
    /* Gives 0 and describes what it found, or fails with a message that says what to do. */
    int (*check)(const char *store, struct cu_buf *found);
    bool needed; /* Nothing can be recorded without it. */
};

/* Ends in zeros. */
extern const struct cu_probe cu_probes[];

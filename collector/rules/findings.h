/* Findings: a record for each rule that a kernel record breaks. */
#pragma once

#include "collector/core.h"

/* Who a record is about. `process` is NULL if the record introduces it. */
struct cu_actor {
    struct cu_live_process *process;
    const struct cu_live_chain *chain;
};

/* Judges a kernel record as it came, and then appends it without its secrets. Its findings follow
 * in the same commit. */
int cu_judge_and_append(struct cu_collector *c, struct cu_tracked *sandbox, struct cu_actor actor,
                        struct cu_record *record);

/* The sensor's tiers, and what decides between them. */
#pragma once

#include <stdint.h>

enum cu_tier {
    CU_TIER_AUTO, /* Only ever a wish: the best that loads and attaches. */
    CU_TIER_HOOK,
    CU_TIER_TRACE,
    CU_TIERS,
};

extern const char *const cu_tier_names[CU_TIERS];

/* `key` names the setting in the error. */
int cu_tier_parse(const char *key, const char *text, uint64_t *tier);

/* How many lanes a busy hook needs: one, if these show that the kernel does not preempt itself.
 * They are its version as `uname -v` gives it, its command line and its build's configuration. */
uint32_t cu_lanes_for(const char *version, const char *command_line, const char *configuration);

/* The same for the running kernel. */
uint32_t cu_lanes_needed(void);

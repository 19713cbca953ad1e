/* Reads a kernel record as rules see it, against the grants of its chain. */
#pragma once

#include "collector/net/resolvers.h"
#include "collector/rules/rules.h"
#include "log/chains.h"

/* What an action borrows from. All zeros is ready for use, once `socket` is set. */
struct cu_judge {
    const char *socket;             /* The collector's own, which no grant forbids. */
    struct cu_resolvers *resolvers; /* Or NULL. */
    struct cu_buf tidy[2];
};

void cu_judge_free(struct cu_judge *judge);

/* Sets all of the action but its `exe`. */
void cu_action_of(struct cu_judge *judge, const struct cu_record *record,
                  const struct cu_live_chain *chain, struct cu_action *action);

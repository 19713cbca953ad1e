/* The one table of rules: those built in, as the config's [rule NAME] sections change and add to
 * them. docs/findings.md describes each. */
#pragma once

#include "collector/config/config.h"
#include "schema/record.h"
#include "schema/rulebook.h"

enum {
    CU_RULES_MAX = 256
};

/* What a record amounts to, as rules see it. */
struct cu_action {
    const struct cu_record *record;
    unsigned triggers;
    struct cu_bytes paths[2]; /* Tidy; either may be empty. A Unix socket's address is one. */
    struct cu_bytes exe;
};

struct cu_rules;

/* An error names file and line. */
int cu_rules_load(const struct cu_config *config, struct cu_rules **out);
void cu_rules_free(struct cu_rules *rules);

/* Gives each rule's state and severity, and what else the config says of it. */
void cu_rules_describe(const struct cu_rules *rules, cu_setting_visitor *each, void *context);

/* The triggers of a rule that cu_rules_broken() has listed. */
unsigned cu_rule_triggers(const struct cu_rule *rule);

/* Lists the rules that the action breaks, each once, and returns how many. */
size_t cu_rules_broken(const struct cu_rules *rules, const struct cu_action *action,
                       const struct cu_rule *broken[CU_RULES_MAX]);

/* The config's [issuer NAME] sections. docs/tokens.md describes each setting. */
#pragma once

#include "base/map.h"
#include "collector/identity/claims.h"
#include "collector/identity/token.h"
#include "schema/keyset.h"

struct cu_issuer {
    const char *name;
    const char *issuer;
    const char *keys_url; /* Or NULL. */
    char *keys_path;
    json_t *audiences;
    uint32_t algorithms;
    uint64_t leeway; /* In seconds. */
    struct cu_mapping mapping;
    struct cu_keyset keys;
    int line, keys_line;
    unsigned given; /* A bit for each setting. */
};

struct cu_issuers {
    struct cu_config config; /* A copy, which the issuers' strings point into. */
    struct cu_map by_name;
};

CU_DEFINE_CLEANUP(struct cu_issuers *, cu_issuers_free)
#define CU_AUTO_ISSUERS CU_AUTO(cu_issuers_free_drop)

/* As cu_issuers_load(), but leaves the key files unread: they need not exist. */
int cu_issuers_parse(const struct cu_config *config, struct cu_issuers **out);

/* Gives each issuer's settings, with the defaults for its algorithms, leeway and shape. */
void cu_issuers_describe(const struct cu_issuers *issuers, cu_setting_visitor *each, void *context);

/* The issuer that unchecked claims say they are from, or NULL. */
const struct cu_issuer *cu_issuer_of(const struct cu_issuers *issuers, const json_t *claims);

/* What the sandboxes did: findings, commands, changed files, destinations and posture. */
#pragma once

#include "exporters/dossier/authority.h"

enum {
    CU_REPORT_SEVERITIES = 5
};

/* All zeros is empty. */
struct cu_conduct {
    /* One for each severity, so that many slight findings cannot crowd out a grave one. */
    struct cu_census findings[CU_REPORT_SEVERITIES];
    struct cu_census rules, programs, commands, digests, postures;
    struct cu_census changes, directories, files;
    struct cu_census destinations, listeners, outcomes, names, reported;
    uint64_t reads, unconfined, as_host_root;
    struct cu_buf texts[2];
};

void cu_conduct_free(struct cu_conduct *conduct);

/* Takes an event of a sandbox, and the hop that it acted under. Returns what it counts as. */
struct cu_doings cu_conduct_add(struct cu_conduct *conduct, const struct cu_event *event,
                                struct cu_bytes by);

/* Adds its sections to the report. */
void cu_conduct_json(const struct cu_conduct *conduct, json_t *report);

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Parts that the hook tier takes from the kernel's own objects in the middle of a call about
 * privilege, and keeps until the call returns. The trace tier has none. */
#pragma once

#include "bpf/draft.h"

#ifdef HOOK_TIER

/* A walk and three texts. */
#define EARLY_SIZE (4 * PART_ROOM)

struct early {
    __u32 size;
    __u32 deed;
    __u8 parts[EARLY_SIZE];
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct early);
} early_parts SEC(".maps");

/* If memory is short, the record falls back on the call's arguments, and says so. */
static __always_inline void keep_early(struct draft *draft)
{
    struct early *early = bpf_task_storage_get(&early_parts, bpf_get_current_task_btf(), NULL,
                                               BPF_LOCAL_STORAGE_GET_F_CREATE);
    __u64 size = AT_MOST(draft->size - sizeof draft->event, EARLY_SIZE);

    if (!early)
        return;
    early->size = size;
    early->deed = draft->event.detail.deed.is;
    bpf_probe_read_kernel(early->parts, size, &draft->event + 1);
}

/* Makes them the event's first parts. False if there are none. */
static __always_inline bool take_early(struct draft *draft)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct early *early = bpf_task_storage_get(&early_parts, task, NULL, 0);
    bool found;

    if (!early)
        return false;
    found = early->deed == draft->event.detail.deed.is;
    if (found) {
        __u64 size = AT_MOST(early->size, EARLY_SIZE);

        bpf_probe_read_kernel(&draft->event + 1, size, early->parts);
        draft->size = sizeof draft->event + size;
    }
    early->deed = CU_DEED_NONE;
    bpf_task_storage_delete(&early_parts, task);
    return found;
}

#else

static __always_inline bool take_early(struct draft *draft)
{
    return false;
}

#endif

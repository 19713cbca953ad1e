/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Whom a socket's events are about, for programs that run on packets and not on calls. */
#pragma once

#include "bpf/kernel_net.h"
#include "bpf/member.h"

#define STORAGES_MAX 16

extern unsigned LINUX_KERNEL_VERSION __kconfig;

struct owner {
    __u64 token; /* Zero for nobody. */
    __u64 chain;
    __u64 started;
    __u32 slot;
    __u32 pid;
};

/* False for nearly every outsider, at the cost of a few loads. */
static __always_inline bool may_be_tagged(struct task_struct *task)
{
    return ((struct task_struct___net *)task)->bpf_storage ||
           ((struct task_struct___net *)task->group_leader)->bpf_storage;
}

/* Before Linux 6.16, a cgroup program may not ask for task storage. It may read the task's list. */
GLOBAL int find_tag(__u64 task, struct cu_tag *tag)
{
    struct bpf_local_storage___net *storage = PEEK((struct task_struct___net *)task, bpf_storage);
    struct hlist_node___net *node = storage ? PEEK(storage, list.first) : NULL;
    __u64 map = plain_address(&tags);

    for (int i = 0; tag && node && i < STORAGES_MAX; i++, node = PEEK(node, next)) {
        struct bpf_local_storage_elem___net *element =
            (void *)node - bpf_core_field_offset(struct bpf_local_storage_elem___net, snode);

        if ((__u64)PEEK(element, sdata.smap) == map)
            return !bpf_probe_read_kernel(tag, sizeof *tag, &element->sdata.data);
    }
    return false;
}

static __always_inline bool read_tag(struct task_struct *task, struct cu_tag *tag)
{
    struct cu_tag *own;

    if (LINUX_KERNEL_VERSION < KERNEL_VERSION(6, 16, 0))
        return find_tag(plain_address(task), tag) && slot_of(tag);
    own = own_tag(task);
    if (own)
        *tag = *own;
    return own;
}

/* False, with `owner` untouched, unless the current task is a member. */
GLOBAL int find_owner(struct owner *owner)
{
    struct task_struct *task = bpf_get_current_task_btf(), *leader = task->group_leader;
    struct cu_tag tag = {};

    if (!owner || !may_be_tagged(task) || (!read_tag(task, &tag) && !read_tag(leader, &tag)))
        return false;
    *owner = (struct owner){tag.token, tag.chain, leader->start_boottime, tag.slot, task->tgid};
    return true;
}

/* NULL once the owner's sandbox has ended. */
static __always_inline struct cu_slot *owner_slot(const struct owner *owner)
{
    return slot_of(&(struct cu_tag){.token = owner->token, .slot = owner->slot});
}

static __always_inline void count_owner_loss(const struct owner *owner)
{
    struct cu_slot *slot = owner_slot(owner);

    if (slot)
        count_loss(slot);
}

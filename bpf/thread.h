/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the hook tier knows of the current thread.
 *
 * Its programs can be preempted, and a task that is preempted inside bpf_task_storage_get() makes
 * that helper fail for the whole CPU, for the tracepoints too. So they never call it. */
#pragma once

#include "bpf/kernel_hook.h"
#include "bpf/member.h"
#include "bpf/socket.h"

#define STORAGE_MAPS_MAX 4096

enum note {
    NOTE_FIRST,     /* The file or socket that the call acts on. */
    NOTE_SECOND,    /* The new name of a link or rename, or the target of a symlink. */
    NOTE_ATTRIBUTE, /* The name of an extended attribute. */
    NOTES
};

struct thread {
    /* See lanes.h. */
    __u16 hook;
    __u8 lane;
    __u8 passed;

    /* See notes.h. */
    __u16 noted[NOTES]; /* Their sizes. */
    __u8 call;          /* The enum call_name that they were made in. */
    __u64 second_name;  /* The struct filename of NOTE_SECOND. */

    /* An inner function has given this call's record, so the outer one must not. */
    bool told;

    /* The socket of a connect or listen, as the kernel found it. */
    bool was_connecting;
    __u32 address_size;
    __u64 sock;
    union cu_detail socket;
    __u8 address[ADDRESS_MAX];
};

/* An entry matters only during a call, so those of idle and dead threads can go. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, struct thread);
} threads SEC(".maps");

static const struct thread no_thread;

/* A thread's id has 22 bits, and may have been that of an earlier one. */
static __always_inline __u64 thread_key(struct task_struct *task)
{
    return task->start_boottime << 22 | HOOK_VIEW(task_struct, task)->pid;
}

static __always_inline struct thread *known_thread(struct task_struct *task)
{
    __u64 key = thread_key(task);

    return bpf_map_lookup_elem(&threads, &key);
}

static __always_inline struct thread *make_thread(struct task_struct *task)
{
    __u64 key = thread_key(task);
    struct thread *thread = bpf_map_lookup_elem(&threads, &key);

    if (thread)
        return thread;
    bpf_map_update_elem(&threads, &key, &no_thread, BPF_NOEXIST);
    return bpf_map_lookup_elem(&threads, &key);
}

static __always_inline struct thread *this_thread(void)
{
    return make_thread(bpf_get_current_task_btf());
}

/* All that most outsiders pay. */
static __always_inline bool may_be_member(struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;

    return HOOK_VIEW(task_struct, task)->bpf_storage || HOOK_VIEW(task_struct, leader)->bpf_storage;
}

struct search {
    struct hlist_node___hook *node;
    __u64 found;
};

static long search_step(__u32 round, struct search *search)
{
    struct hlist_node___hook *node = search->node;
    struct bpf_local_storage_elem___hook *element =
        (void *)node - bpf_core_field_offset(struct bpf_local_storage_elem___hook, snode);

    if (!node)
        return 1;
    if ((void *)PEEK(element, sdata.smap) == &tags) {
        search->found = (__u64)&element->sdata.data;
        return 1;
    }
    search->node = PEEK(node, next);
    return 0;
}

/* Copies the tag of the task at `address`. False if it has none, or a stale one. */
GLOBAL int copy_own_tag(struct cu_tag *tag, __u64 address)
{
    struct bpf_local_storage___hook *storage = PEEK(HOOK_VIEW(task_struct, address), bpf_storage);
    struct search search = {};

    if (!tag || !storage)
        return false;
    search.node = PEEK(storage, list.first);
    bpf_loop(STORAGE_MAPS_MAX, search_step, &search, 0);
    return search.found && !bpf_probe_read_kernel(tag, sizeof *tag, (void *)search.found) &&
           slot_of(tag);
}

/* The verifier passes a global function only numbers that it does not know for pointers. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof address, &pointer);
    return address;
}

/* A thread that is older than its process's entry goes by its leader's tag. */
static __always_inline bool copy_tag(struct cu_tag *tag, __u64 task)
{
    return copy_own_tag(tag, task) ||
           copy_own_tag(tag, (__u64)PEEK((struct task_struct *)task, group_leader));
}

/* Like member_draft(). */
static __always_inline struct draft *hook_draft(struct task_struct *task)
{
    struct cu_tag tag = {};

    return copy_tag(&tag, bpf_get_current_task()) ? draft_about(task, &tag, true) : NULL;
}

/* One of io_uring's threads, which makes no system calls. */
static __always_inline bool is_io_worker(void)
{
    return HOOK_VIEW(task_struct, bpf_get_current_task_btf())->flags & PF_IO_WORKER;
}

/* Its requests can run at the end of any of its system calls. */
static __always_inline bool uses_io_uring(void)
{
    struct task_struct___hook *task = (void *)bpf_get_current_task_btf();

    return is_io_worker() || (bpf_core_field_exists(task->io_uring) && task->io_uring);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Keeps preemption from blinding the hook tier, and finds who may have suffered when it does.
 *
 * While a task is preempted inside a program, it holds that program: the kernel skips and counts
 * every other run of it on that CPU. Turning preemption off inside is no cure, since the task is
 * then preempted as it turns it on again. So a busy hook is several like programs, its lanes,
 * and the first that is free does the work. */
#pragma once

#include "bpf/hook/thread.h"

struct processor {
    __u32 holders;  /* Tasks that were preempted here inside what may be a program. */
    __u32 slot;     /* That of the running task, */
    __u64 token;    /* and its sandbox, */
    __u8 exposures; /* if it is exposed: a bit for each enum cu_exposure. */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct processor);
} processors SEC(".maps");

/* CU_LANES, or one where the loader finds that the kernel does not preempt itself. */
const volatile __u32 lanes SEC(".rodata.lanes") = CU_LANES;

static __always_inline struct processor *this_processor(void)
{
    __u32 key = 0;

    return bpf_map_lookup_elem(&processors, &key);
}

/* Lanes run in order, so a thread can be wrong about one only after it has been turned away from
 * all of them in a row. `passed` is the most that can have done so since the last that it ran. */
static __always_inline void pass_lane(struct thread *thread, __u16 hook, __u8 lane)
{
    struct processor *processor = this_processor();

    thread->hook = hook;
    thread->lane = lane;
    thread->passed = processor && processor->holders < CU_LANES ? processor->holders : CU_LANES;
}

/* Whether an earlier lane has done the work of this call. */
static __always_inline bool is_done(struct task_struct *task, __u16 hook, __u8 lane)
{
    struct thread *thread = lane ? known_thread(task) : NULL;

    if (!thread || thread->hook != hook || thread->lane >= lane)
        return false;
    pass_lane(thread, hook, lane);
    return true;
}

/* The kernel does both of these before it marks a program as running, and undoes them after. */
static __always_inline bool may_hold(struct task_struct *task)
{
    struct task_struct___hook *view = (void *)task;

    return bpf_core_field_exists(view->rcu_read_lock_nesting) && view->migration_disabled &&
           view->rcu_read_lock_nesting > 0;
}

static __always_inline void count_exposures(struct processor *processor, bool ended)
{
    __u32 number = processor->slot;
    struct cu_slot *slot = bpf_map_lookup_elem(&slots, &number);

    for (int i = 0; slot && slot->token == processor->token && i < CU_EXPOSURES; i++)
        if (processor->exposures & 1 << i)
            __sync_fetch_and_add(ended ? &slot->exposures_ended[i] : &slot->exposures_begun[i], 1);
}

/* The task is about to run beside held programs. */
static __always_inline void expose(struct processor *processor, struct task_struct *task)
{
    struct thread *thread;
    struct cu_tag tag = {};
    __u32 passed = processor->holders;

    if (!may_be_member(task) || !copy_tag(&tag, plain_address(task)))
        return;
    thread = make_thread(task);
    if (thread) {
        passed += thread->passed;
        thread->passed = passed < CU_LANES ? passed : CU_LANES;
    }
    processor->slot = tag.slot;
    processor->token = tag.token;
    processor->exposures = 1 << CU_EXPOSED_IN_ONE;
    if (passed >= lanes)
        processor->exposures |= 1 << CU_EXPOSED_IN_ALL;
    count_exposures(processor, false);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(cu_switch, bool preempted, struct task_struct *last, struct task_struct *next)
{
    struct processor *processor = this_processor();
    struct thread *thread;

    if (!processor)
        return 0;
    if (processor->exposures) {
        count_exposures(processor, true);
        processor->exposures = 0;
    }
    /* It sleeps, or was stopped in user mode, so it is not between two lanes. */
    if (lanes > 1 && !preempted && may_be_member(last) && (thread = known_thread(last)))
        thread->hook = thread->passed = 0;

    processor->holders += may_hold(last);
    if (processor->holders && may_hold(next))
        processor->holders--;
    if (processor->holders)
        expose(processor, next);
    return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How the hook tier puts a program on a kernel function:
 *
 *     ON_RETURN(cu_listen, "__sys_listen")
 *     {
 *         begin(draft, CU_EVENT_LISTEN, error_of(RESULT));
 *         describe_socket(draft, sock_of(file_at(draft, ARG(0))));
 *         submit(draft);
 *     }
 *
 * The body runs only for members, with a `draft` that is about the current task. The string lists
 * functions, with commas between them, and the loader takes the first that the kernel has. If it
 * has none the tier does not load, unless the list ends in "-". */
#pragma once

#include "bpf/member.h"

#define HOOK(name, section)                                                                        \
    static __always_inline void name##_body(__u64 *ctx, struct draft *draft);                      \
    SEC(section) int name(__u64 *ctx)                                                              \
    {                                                                                              \
        AUTO_DRAFT struct draft *draft = member_draft();                                           \
                                                                                                   \
        if (draft)                                                                                 \
            name##_body(ctx, draft);                                                               \
        return 0;                                                                                  \
    }                                                                                              \
    static __always_inline void name##_body(__u64 *ctx, struct draft *draft)

#define ON_ENTRY(name, functions) HOOK(name, "fentry/" functions)
#define ON_RETURN(name, functions) HOOK(name, "fexit/" functions)

/* Arguments and results are plain numbers, whatever their types, so read through them with PEEK.
 * One that is narrower than 64 bits needs a cast. An argument that the function lacks is zero. */
#define ARG(index) argument_at(ctx, index)
#define ARG_COUNT bpf_get_func_arg_cnt(ctx)
#define RESULT result_at(ctx)

static __always_inline __u64 argument_at(__u64 *ctx, __u32 index)
{
    __u64 value = 0;

    bpf_get_func_arg(ctx, index, &value);
    return value;
}

static __always_inline __u64 result_at(__u64 *ctx)
{
    __u64 value = 0;

    bpf_get_func_ret(ctx, &value);
    return value;
}

/* The errno in the result of a function that returns an int, or zero. */
static __always_inline __u16 error_of(int result)
{
    return result < 0 && result >= -MAX_ERRNO ? -result : 0;
}

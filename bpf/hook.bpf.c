/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The hook tier: the sensor for kernels that allow fentry and fexit. */
#define HOOK_TIER

#include "bpf/common.h"
#include "bpf/hook/net.h"
#include "bpf/hook/privilege.h"

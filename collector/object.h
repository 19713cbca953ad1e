/* A tier's compiled programs: fits them to this kernel, and loads them. */
#pragma once

#include <bpf/libbpf.h>

#include "base/cleanup.h"
#include "collector/sensor.h"

CU_DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)
#define CU_AUTO_OBJECT CU_AUTO(bpf_object__close_drop)

struct cu_bytes cu_object_bytes(enum cu_tier tier);

/* Attaches nothing. With `pins`, the shared maps are the ones pinned there, or are pinned there
 * now. Programs that this kernel has no use for are left without `autoload`. */
int cu_object_load(enum cu_tier tier, const char *pins, struct bpf_object **out);

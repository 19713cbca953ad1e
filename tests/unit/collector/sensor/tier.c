#include "collector/sensor/tier.h"

#include "bpf/shared.h"
#include "tests/unit/unit.h"

#define DYNAMIC "#1 SMP PREEMPT_DYNAMIC Debian"
#define VOLUNTARY "# CONFIG_PREEMPT_NONE is not set\nCONFIG_PREEMPT_VOLUNTARY=y\n"

static const struct {
    const char *version, *command_line, *configuration;
    uint32_t lanes;
} kernels[] = {
    {"#1 SMP Debian", "preempt=full", "", 1},
    {"#1 SMP PREEMPT Debian", "preempt=none", "", CU_LANES},
    {"#1 SMP PREEMPT_RT", "", "", CU_LANES},
    {DYNAMIC, "quiet", "", CU_LANES},
    {DYNAMIC, "quiet", VOLUNTARY, 1},
    {DYNAMIC, "quiet", "\n# CONFIG_PREEMPT_VOLUNTARY is not set\n", CU_LANES},
    {DYNAMIC, "quiet preempt=full\n", VOLUNTARY, CU_LANES},
    {DYNAMIC, "preempt=lazy", VOLUNTARY, CU_LANES},
    {DYNAMIC, "preempt=full preempt=none\n", "", 1},
    {DYNAMIC, "x.preempt=none -- preempt=none", "", CU_LANES},
};

TEST_EACH(one_lane_only_where_the_kernel_surely_does_not_preempt, CU_COUNT(kernels))
{
    ck_assert_uint_eq(
        cu_lanes_for(kernels[_i].version, kernels[_i].command_line, kernels[_i].configuration),
        kernels[_i].lanes);
}

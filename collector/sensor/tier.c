#include "collector/sensor/tier.h"

#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"
#include "bpf/shared.h"

#define CONFIGURATION_MAX (4 << 20)

const char *const cu_tier_names[CU_TIERS] = {"auto", "hook", "trace"};

int cu_tier_parse(const char *key, const char *text, uint64_t *tier)
{
    for (uint64_t i = 0; i < CU_TIERS; i++) {
        if (cu_text_is(cu_text_trim(cu_str(text)), cu_tier_names[i])) {
            *tier = i;
            return 0;
        }
    }
    return cu_fail(-EINVAL, "%s must be auto, hook or trace, not '%.40s'", key, text);
}

uint32_t cu_lanes_for(const char *version, const char *command_line, const char *configuration)
{
    struct cu_bytes rest = cu_text_trim(cu_str(command_line)), word;
    bool preempts = !strstr(configuration, "\nCONFIG_PREEMPT_NONE=y") &&
                    !strstr(configuration, "\nCONFIG_PREEMPT_VOLUNTARY=y");

    if (!strstr(version, "PREEMPT"))
        return 1;
    if (strstr(version, "PREEMPT_DYNAMIC")) {
        while (cu_take_until(&rest, ' ', &word) && !cu_equal(word, cu_str("--")))
            if (cu_starts_with(word, cu_str("preempt=")))
                preempts = !cu_equal(word, cu_str("preempt=none")) &&
                           !cu_equal(word, cu_str("preempt=voluntary"));
    }
    return preempts ? CU_LANES : 1;
}

uint32_t cu_lanes_needed(void)
{
    CU_AUTO_BUF struct cu_buf path = {0}, command_line = {0}, configuration = {0};
    struct utsname system = {0};

    uname(&system);
    cu_buf_printf(&path, "/boot/config-%s", system.release);
    cu_file_read_text(AT_FDCWD, cu_buf_str(&path), CONFIGURATION_MAX, &configuration);
    if (cu_file_read_text(AT_FDCWD, "/proc/cmdline", CONFIGURATION_MAX, &command_line) < 0)
        return CU_LANES;
    return cu_lanes_for(system.version, cu_buf_str(&command_line), cu_buf_str(&configuration));
}

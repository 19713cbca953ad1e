#include "base/term.h"
#include "cli/cli.h"
#include "collector/keeper/station.h"

static int unload(const struct cu_call *call)
{
    CU_AUTO_BUF struct cu_buf out = {0};
    uint64_t live = 0;
    int r = cu_station_unload(call->store, &live);

    CU_TRY(r);
    cu_buf_puts(&out, r ? "Removed the sensor and its rings.\n" : "Nothing was loaded.\n");
    if (live) {
        cu_put_counted(&out, live, "sandbox");
        cu_buf_puts(&out,
                    " had not ended: the log gets a gap for each when custody next starts.\n");
    }
    return cu_print(&out);
}

const struct cu_command cu_command_unload = {
    .name = "unload",
    .summary = "remove everything that custody has left in the kernel",
    .usage = "",
    .help = "Detaches the store's sensor, frees its rings and thaws its sandboxes, which go on\n"
            "unrecorded. Stop the daemon first. The store is left as it is. It needs root.\n\n"
            "Example:\n"
            "  sudo systemctl stop custody && sudo custody unload\n",
    .main = unload,
};

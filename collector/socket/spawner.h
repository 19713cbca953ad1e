/* The collector cannot exec, so a child that it made beforehand starts its readers. That child
 * never holds a key, and starts nothing but this program's list, show, query and sql. */
#pragma once

#include "collector/keeper/station.h"
#include "schema/message.h"

struct cu_spawner {
    pid_t pid;
    int channel;
};

int cu_spawner_start(struct cu_spawner *spawner, struct cu_station *station);
void cu_spawner_stop(struct cu_spawner *spawner);

/* Has a `read` request run for the user, and gives the reader's pid. The reader is the caller's own
 * child, and its output and errors are then in `channel->fds`. -EPIPE means a dead spawner. */
int cu_spawner_ask(struct cu_channel *channel, const json_t *request, uid_t user);

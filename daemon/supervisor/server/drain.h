/* A drain stops the daemon without dropping work. It waits for the jobs and the requests that came
 * before it began, for at most the setting drain-ms. */
#ifndef DAEMON_SUPERVISOR_SERVER_DRAIN_H
#define DAEMON_SUPERVISOR_SERVER_DRAIN_H

#include "daemon/supervisor/commands/caller.h"

struct drain {
    struct command_context *context;
    struct lifecycle *lifecycle;
    uint64_t due_ns;
    uv_timer_t timer;
};

/* From now on the commands refuse new requests. The daemon stops when the drain has finished or has
 * run out of time, which may be before this returns. */
void drain_begin(struct drain *drain, struct command_context *context, struct lifecycle *lifecycle);

#endif

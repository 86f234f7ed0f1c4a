/* Stopping without dropping work: what was submitted before the signal is finished first. */
#ifndef DAEMON_SUPERVISOR_SERVER_DRAIN_H
#define DAEMON_SUPERVISOR_SERVER_DRAIN_H

#include <stdbool.h>
#include <uv.h>

struct supervisor;

struct drain {
    bool active;
    uint64_t due_ns;
    uv_timer_t timer;
};

/* Takes no more connections or requests, and stops the supervisor when it is done or overdue. */
void drain_begin(struct supervisor *supervisor);

#endif

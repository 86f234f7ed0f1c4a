/* Ends a worker that is past its time limits and has not ended itself, as one cannot that is
 * stuck in the driver. It sleeps while the device is idle. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WATCHDOG_H
#define DAEMON_SUPERVISOR_RECOVERY_WATCHDOG_H

#include "daemon/ipc/inflight.h"

#include <uv.h>

struct watchdog {
    int inflight_fd;
    struct inflight_table *inflight;
    int event_fd;
    uv_poll_t poll;
    uv_timer_t timer;
    bool was_overdue; /* at the last look */
    bool has_fired;
};

/* Call watchdog_destroy, after the loop has ended, whether or not this succeeds. */
enum status watchdog_start(struct watchdog *watchdog, uv_loop_t *loop, struct error *error);
void watchdog_destroy(struct watchdog *watchdog);

/* Empties the docket, between workers. */
void watchdog_reset(struct watchdog *watchdog);

#endif

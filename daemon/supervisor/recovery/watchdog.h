/* Kills a worker that is past a time limit and has not ended itself. A worker that is stuck in the
 * driver cannot end itself. The watchdog owns the inflight table, where it reads the limits, and it
 * sleeps while no batch has one. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WATCHDOG_H
#define DAEMON_SUPERVISOR_RECOVERY_WATCHDOG_H

#include "daemon/ipc/inflight.h"
#include "daemon/supervisor/recovery/lifecycle.h"
#include "daemon/supervisor/recovery/worker_process.h"

#include <uv.h>

struct watchdog {
    struct worker_process *worker;
    struct lifecycle *lifecycle;
    int inflight_fd;
    struct inflight_table *inflight;
    int event_fd; /* The worker raises this to wake the watchdog. */
    uv_poll_t poll;
    uv_timer_t timer;
    bool was_overdue; /* The worker was past a limit at the last tick. */
    bool has_fired;   /* The watchdog has killed the present worker. */
};

/* Whether or not this succeeds, call watchdog_destroy after the loop has ended. */
enum status watchdog_start(struct watchdog *watchdog, uv_loop_t *loop,
                           struct worker_process *worker, struct lifecycle *lifecycle,
                           struct error *error);
void watchdog_destroy(struct watchdog *watchdog);

/* Empties the inflight table for the next worker. */
void watchdog_reset(struct watchdog *watchdog);

#endif

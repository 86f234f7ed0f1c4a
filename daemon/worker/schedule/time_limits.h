/* Keeps the docket, and the batches' time limits. */
#ifndef DAEMON_WORKER_SCHEDULE_TIME_LIMITS_H
#define DAEMON_WORKER_SCHEDULE_TIME_LIMITS_H

#include "daemon/worker/schedule/scheduler.h"

/* Before anything of the lane's batch is given to the device, and after all of it has committed. */
void time_limits_begin(struct scheduler *scheduler, unsigned index, uint64_t now_ns);
void time_limits_end(struct scheduler *scheduler, unsigned index);

/* For a lane that has been found busy since `now_ns`. Fails if it is past its limit. */
enum status time_limits_check(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                              struct error *error);

/* When the next limit runs out, or NEVER_NS. */
uint64_t time_limits_next_ns(const struct scheduler *scheduler);

#endif

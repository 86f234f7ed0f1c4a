/* Counts the device time that each batch takes, and how long its jobs waited, for their users.
 *
 * Where lanes compete, a batch's own time cannot be seen. Batches of short items then divide the
 * time that passes by their costs. If the oldest batch is a slice or a user's kernel, the others
 * are probably waiting behind it, so it has all of that time. */
#ifndef DAEMON_WORKER_SCHEDULE_METER_H
#define DAEMON_WORKER_SCHEDULE_METER_H

#include "daemon/worker/schedule/lanes.h"

/* Call these before the lane is marked as busy, and before any of its jobs ends. The second returns
 * the batch's time, and charges that for users' kernels. */
void meter_start(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns);
uint64_t meter_stop(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns);

/* Counts the wait of a job that is joining an engine's batch. */
void meter_count_wait(const struct scheduler *scheduler, const struct job *job, uint64_t now_ns);

#endif

/* Ends the jobs that the scheduler has admitted. */
#ifndef DAEMON_WORKER_SCHEDULE_FINISH_H
#define DAEMON_WORKER_SCHEDULE_FINISH_H

#include "daemon/worker/schedule/lanes.h"

/* Fails a job that has been taken out of its queue: now, or when its running slices have ended. */
void finish_abandon(struct scheduler *scheduler, struct job *job, const struct error *error);

/* Deals with the slices of a batch that is done. A failure means that the device is lost. */
enum status finish_batch(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns,
                         struct error *error);

/* Call this when a call to the device has failed. It fails too if the cause is a fault that has
 * lost the device, so that the first failure is not blamed on its caller. */
enum status finish_check_device(struct scheduler *scheduler, struct error *error);

#endif

/* Deadlines and cancellation. Each ends a job that has not started. */
#ifndef DAEMON_WORKER_SCHEDULE_EXPIRY_H
#define DAEMON_WORKER_SCHEDULE_EXPIRY_H

#include "daemon/worker/schedule/lanes.h"

/* Fails if the job is cancelled or past its deadline. Otherwise it notes when to check again. */
enum status expiry_check(struct scheduler *scheduler, const struct job *job, uint64_t now_ns,
                         struct error *error);

/* Notes whether the client has cancelled any more jobs. */
void expiry_look_for_cancellations(struct scheduler *scheduler, struct scheduled_client *client,
                                   uint64_t now_ns);

/* Ends the queued jobs that are due. Call it once the scheduler's `expiry_due_ns` has come. */
void expiry_sweep(struct scheduler *scheduler, uint64_t now_ns);

#endif

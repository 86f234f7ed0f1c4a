/* Deadlines and cancellation: both end a job that has not started. */
#ifndef DAEMON_WORKER_SCHEDULE_EXPIRY_H
#define DAEMON_WORKER_SCHEDULE_EXPIRY_H

#include "daemon/worker/intake/client.h"

/* For a job that has a deadline or is cancelled. Fails it, or notes when to look again. */
enum status expiry_check(const struct job *job, struct error *error);

/* Notes whether the client has cancelled any more jobs. */
void expiry_look_for_cancellations(struct client *client);

/* Ends the queued jobs that are due. Call it once the worker's `sweep_ns` has come. */
void expiry_sweep(struct worker *worker);

#endif

/* Lets clients and their jobs into the scheduler. */
#ifndef DAEMON_WORKER_SCHEDULE_ADMIT_H
#define DAEMON_WORKER_SCHEDULE_ADMIT_H

#include "daemon/worker/schedule/lanes.h"

/* Sets up all of a client that starts as zeros, except its shared ring and its journal.
 * `client_count` includes it. Call scheduler_remove_client even if this fails. */
enum status scheduler_add_client(struct scheduler *scheduler, struct scheduled_client *client,
                                 uint64_t session, const struct attach_info *info,
                                 uint32_t client_count, struct error *error);

/* Closes the client's ring, and drops its jobs, each when its running batches end. */
void scheduler_close_client(struct scheduler *scheduler, struct scheduled_client *client);

/* The client has no jobs left. */
void scheduler_remove_client(struct scheduled_client *client);

/* Queues a job that is held. It refuses one that can never fit, or whose kernel cannot run. */
enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error);

#endif

/* Decides which waiting jobs go on which lane. It never waits for a batch to fill: batches grow
 * only because jobs arrive while the lanes are busy. */
#ifndef DAEMON_WORKER_SCHEDULE_SCHEDULER_H
#define DAEMON_WORKER_SCHEDULE_SCHEDULER_H

#include "daemon/worker/schedule/lanes.h"

/* The scheduler starts as zeros, except for its `setup`. */
enum status scheduler_start(struct scheduler *scheduler, struct error *error);

/* Every lane is idle by now. */
void scheduler_stop(struct scheduler *scheduler);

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

/* Starts a batch on every idle lane that has jobs waiting. Returns whether any job moved. */
bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns);

/* Finishes the jobs of lanes that are done, and the queued jobs that have expired. A failure means
 * that the device is lost, or that a batch is past its time limit. */
enum status scheduler_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                              struct error *error);

/* When scheduler_collect next has a deadline or a time limit to check, or NEVER_NS. */
uint64_t scheduler_next_due_ns(const struct scheduler *scheduler);

bool scheduler_has_waiting_jobs(const struct scheduler *scheduler);

#endif

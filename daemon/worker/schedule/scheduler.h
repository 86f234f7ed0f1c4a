/* Decides which waiting jobs go on which lane. It never waits for a batch to fill: batches grow
 * only because jobs arrive while the lanes are busy. */
#ifndef DAEMON_WORKER_SCHEDULE_SCHEDULER_H
#define DAEMON_WORKER_SCHEDULE_SCHEDULER_H

#include "daemon/worker/schedule/lanes.h"

/* The scheduler starts as zeros, except for its `setup`. */
enum status scheduler_start(struct scheduler *scheduler, struct error *error);

/* Every lane is idle by now. */
void scheduler_stop(struct scheduler *scheduler);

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

/* Finds the next job that can start, and gets it its device memory. */
#ifndef DAEMON_WORKER_SCHEDULE_READY_H
#define DAEMON_WORKER_SCHEDULE_READY_H

#include "daemon/worker/schedule/lanes.h"

/* One pass over the lanes. */
struct pass {
    uint64_t now_ns;
    bool progress;
    bool memory_is_promised; /* A job will soon have it, and no other may overtake that job. */
};

/* Sends a job that cannot run to the back, or fails it if that has gone on for too long. Returns
 * whether it failed. */
bool ready_pass_over(struct scheduler *scheduler, struct job *job, uint64_t now_ns);

/* Brings the cost of the job's next item up to date, since the job may have waited for long. */
void ready_estimate(const struct scheduler *scheduler, struct job *job);

/* Leaves a job that can start at the head of the queue, or returns NULL. */
struct job *ready_find(struct scheduler *scheduler, struct queue *queue, struct pass *pass);

void ready_stop_waiting(struct scheduler *scheduler, struct job *job);

/* Gives the next item of the job whose turn it is the memory that it will keep. Returns whether it
 * is still that job's turn. */
bool ready_begin_long_item(struct scheduler *scheduler, struct job *job, struct pass *pass);

#endif

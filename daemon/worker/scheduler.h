/* Decides which waiting jobs go on which lane, within the memory budget. It never waits for a
 * batch to fill: batches grow only because jobs arrive while the lanes are busy. */
#ifndef DAEMON_WORKER_SCHEDULER_H
#define DAEMON_WORKER_SCHEDULER_H

#include "daemon/counters.h"
#include "daemon/worker/batch.h"
#include "daemon/worker/queue.h"

struct lane {
    enum weight weight;
    bool busy;
    struct error error; /* if the batch could not all be started */
    uint8_t *arena;     /* device memory, kept from batch to batch */
    uint64_t arena_bytes;
    struct batch batch;
};

struct scheduler {
    struct backend *backend;
    struct counters *counters;
    uint64_t budget;
    uint64_t used; /* by all arenas */
    struct queue queues[WEIGHT_COUNT];
    enum weight first; /* the queue that is served first */
    unsigned lane_count;
    struct lane lanes[LANES_MAX];
};

/* `limit` caps the budget, unless it is 0. */
enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, uint64_t limit, struct error *error);

/* Every lane is idle. */
void scheduler_stop(struct scheduler *scheduler);

/* Queues a job, or refuses one that can never fit. */
enum status scheduler_admit(struct scheduler *scheduler, struct queue_line lines[WEIGHT_COUNT],
                            struct job *job, struct error *error);

/* Starts a batch on every idle lane that has jobs waiting. Returns whether any job moved. */
bool scheduler_dispatch(struct scheduler *scheduler);

/* Finishes the jobs of lanes that are done. A failure means that the device is lost. */
enum status scheduler_collect(struct scheduler *scheduler, bool *progress, struct error *error);

bool scheduler_is_busy(const struct scheduler *scheduler);

/* Gives back the idle lanes' device memory. */
void scheduler_trim(struct scheduler *scheduler);

#endif

/* Decides which waiting jobs go on which lane. It never waits for a batch to fill: batches grow
 * only because jobs arrive while the lanes are busy. */
#ifndef DAEMON_WORKER_SCHEDULE_SCHEDULER_H
#define DAEMON_WORKER_SCHEDULE_SCHEDULER_H

#include "daemon/worker/memory/memory.h"
#include "daemon/worker/run/batch.h"
#include "daemon/worker/schedule/pace.h"

/* A job that goes in pieces. It stays first in its line until the last has started. */
struct split {
    uint64_t started; /* bytes of the input */
    uint64_t finished;
    bool queued;
    struct error error;
    uint64_t partial[];
};

struct lane {
    enum lane_class lane_class;
    bool busy;
    struct error error; /* if the batch could not all be started */
    struct job *whole;  /* if the batch starts with a piece of it */
    uint64_t piece_offset;
    uint64_t number; /* of the batch, in the order that they started */
    uint64_t started_ns;
    uint64_t limit_ns; /* 0 for none */
    uint64_t due_ns;
    struct job piece;
    struct batch batch;
};

struct scheduler {
    struct backend *backend;
    struct counters *counters;
    /* These four are set before it is started. */
    struct inflight_table *inflight;
    int watch_fd;
    uint64_t time_limit_ns;
    bool shares_are_strict;
    uint64_t batch_number;
    /* While a job is suspected of ending a worker, jobs run one at a time, so that the next fault
     * has one cause. For a user's kernel that holds only on the users' lanes. */
    uint32_t suspects[LANE_CLASSES];
    uint32_t busy[LANE_CLASSES]; /* lanes */
    bool in_place;               /* such a job is running, and has the users' lanes to itself */
    enum lane_class first;       /* to be served */
    struct memory memory;
    struct queue queues[LANE_CLASSES];
    struct pace paces[LANE_CLASSES];
    unsigned lane_count;
    struct lane lanes[LANES_MAX];
};

enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, struct blocking_thread *blocking,
                            const struct memory_limits *limits, struct error *error);

/* Every lane is idle. */
void scheduler_stop(struct scheduler *scheduler);

/* Makes room for that many clients' jobs. */
enum status scheduler_reserve(struct scheduler *scheduler, uint32_t clients, struct error *error);

/* Queues a job, or refuses one that can never fit or whose kernel cannot run. */
enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error);

/* Fails a job that has been taken out of its line: now, or when its running pieces end. */
void scheduler_abandon(struct job *job, const struct error *error);

/* Starts a batch on every idle lane that has jobs waiting. Returns whether any job moved. */
bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns);

/* Finishes the jobs of lanes that are done. A failure means that the device is lost, or
 * that a batch is past its time limit. */
enum status scheduler_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                              struct error *error);

static inline bool scheduler_is_busy(const struct scheduler *scheduler)
{
    return scheduler->busy[LANE_LIGHT] || scheduler->busy[LANE_HEAVY] || scheduler->busy[LANE_USER];
}

/* How many jobs like this one, of this user, one batch could take now. */
struct capacity scheduler_capacity(const struct scheduler *scheduler, const struct account *account,
                                   const struct job *job);

#endif

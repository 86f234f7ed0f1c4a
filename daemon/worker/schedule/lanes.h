/* The scheduler's data, which the files of this folder share. Other code uses scheduler.h. */
#ifndef DAEMON_WORKER_SCHEDULE_LANES_H
#define DAEMON_WORKER_SCHEDULE_LANES_H

#include "daemon/log.h"
#include "daemon/worker/memory/model.h"
#include "daemon/worker/run/batch.h"
#include "daemon/worker/run/engine_thread.h"
#include "daemon/worker/run/model_task.h"
#include "daemon/worker/schedule/pace.h"

#include <limits.h>

/* When a client's queued jobs are next checked for deadlines and cancellation. */
struct expiry {
    struct list link; /* in the scheduler's `expiring`, while a check is due */
    uint64_t due_ns;
    uint64_t checked_ns;
    uint32_t cancellations; /* as last seen in the ring */
};

/* A user, as the scheduler knows them. */
struct scheduled_user {
    struct list link;
    uint32_t uid;
    uint32_t clients;
    struct user_queue queues[LANE_CLASSES];
};

/* A client, as the scheduler knows it. */
struct scheduled_client {
    struct ring_end ring;
    struct scheduled_user *user;
    struct usage *usage; /* its user's */
    uint64_t kernel_ns;  /* the time of its last batch of users' kernels */
    struct client_queue queues[LANE_CLASSES];
    struct expiry expiry;
};

struct lane {
    enum lane_class lane_class;
    bool busy;
    bool stores_records; /* The batch has run, and its records are on their way to buffers. */
    struct error error;  /* why the batch could not all be started, if it could not */
    uint64_t
        piece_number; /* within its job, if the batch starts with a piece or a cut of an item */
    uint64_t number;  /* of the batch, in the order that batches started */
    uint64_t started_ns;
    uint64_t limit_ns; /* 0 for none */
    uint64_t due_ns;
    uint64_t earlier_ns;          /* the cost of all batches of its class that started before it */
    struct corrections *measured; /* of the one pipeline that the batch has, if it is timed */
    double used_ns;               /* the device time that the batch has had: see meter.h */
    uint64_t advance_ns;          /* charged for its kernels before their time is known */
    struct batch batch;
};

/* The jobs and lanes of one class. */
struct class_state {
    struct queue queue;
    struct pace pace;
    struct lane *lanes;
    unsigned lane_count;
    uint64_t batch_ns;   /* A batch stops growing at this cost. */
    uint64_t started_ns; /* the cost of all batches that have started */
    uint64_t metered_ns; /* when the meters of its lanes were last brought up to date */
    uint32_t busy_lanes;
    uint32_t suspects; /* jobs that may have ended an earlier worker */
};

struct scheduled_engine;

/* The times of a batch on an engine's thread. */
struct engine_times {
    uint64_t cost_ns;
    uint64_t started_ns;
    uint64_t limit_ns;
    uint64_t check_ns; /* when its lane must next be looked at */
};

struct engine_lane {
    struct engine_thread thread;
    const struct scheduled_engine *engine;
    bool busy;
    bool is_long;        /* Its batch is one item that takes long. */
    uint64_t held_bytes; /* of device memory, as of its last batch */
    uint64_t lent_bytes;
    struct engine_times times;
    struct job *jobs[ENGINE_ITEMS_MAX];
    struct engine_batch batch;
};

/* An engine that decodes, as the scheduler knows it. Its jobs are in its class's queue. */
struct scheduled_engine {
    const struct engine_kind *kind;
    struct engine *engine;   /* NULL until it is open */
    uint64_t retry_ns;       /* After a failure to open, it gets no jobs until then. */
    uint64_t start_retry_ns; /* After a failed start, no further lane starts until then. */
    bool is_opening;         /* The blocking thread then has the rest of these. */
    struct task task;
    struct engine_settings settings;
    struct engine *opened;
    struct error error;
    struct log_throttle failures;
    struct engine_lane lanes[ENGINE_LANES_MAX];
};

struct model_lane {
    struct model_task task;
    struct model *model; /* NULL while the lane is idle */
    uint64_t lent_bytes;
    struct engine_times times;
    uint32_t job_count;
    struct job *jobs[MODEL_ITEMS_MAX];
    uint32_t item_counts[MODEL_ITEMS_MAX]; /* of each job */
};

/* What the scheduler is given when it starts. */
struct scheduler_setup {
    struct backend *backend;
    struct counters *counters;
    struct blocking_thread *blocking;
    struct inflight_table *inflight;
    int watch_fd;  /* an eventfd that wakes the supervisor's watchdog */
    int engine_fd; /* an eventfd that is raised when an engine finishes a batch */
    const struct engine_kind *const *engines; /* ENGINE_COUNT of them */
    const struct model_engine *model_engine;
    char model_library[PATH_MAX]; /* empty for the system's */
    struct worker_settings settings;
};

#define VIDEO_LANES_MAX 32U

struct video_lane {
    struct engine_thread thread;
    struct video *video; /* NULL while it is idle */
    bool destroys;       /* It destroys the video's stream, and runs no task. */
    uint64_t fed;        /* the log's, at the last check */
    uint64_t stalled_ns; /* for how long that has not changed */
};

struct video_lanes {
    struct list queue;
    struct list short_of_memory;
    uint64_t retry_ns; /* Those ask for it again at this time. */
    uint64_t check_ns;
    unsigned lane_count; /* 0 until there has been a video */
    unsigned busy_count;
    struct video_lane lanes[VIDEO_LANES_MAX];
};

struct scheduler {
    struct scheduler_setup setup;
    struct estimator estimator;
    uint64_t slice_ns; /* An item that costs more is long. */
    float light_ns;    /* An item whose steps cost more is not light. */
    struct list users;
    struct log_throttle refusals;
    struct completions completions;
    struct memory memory;
    struct models models;
    struct class_state classes[LANE_CLASSES];
    enum lane_class first_class; /* to be served */
    bool user_lanes_are_taken;   /* by a job that runs alone */
    uint64_t batch_number;
    struct list expiring;         /* clients that have deadlines or cancellations to check */
    uint64_t expiry_due_ns;       /* the earliest of their times */
    uint32_t active_engine_lanes; /* a bit for each that is busy or holds memory */
    unsigned lane_count;
    struct lane lanes[LANES_MAX];
    struct scheduled_engine engines[ENGINE_COUNT];
    struct model_runtime *model_runtime; /* NULL until a model has needed it */
    uint32_t busy_model_lanes; /* These include loads, which their class does not count. */
    struct model_lane model_lanes[MODEL_LANES];
    struct video_lanes videos;
};

static inline struct scheduled_client *job_client(const struct job *job)
{
    return container_of(job->ring, struct scheduled_client, ring);
}

static inline struct client_queue *job_client_queue(const struct job *job)
{
    return &job_client(job)->queues[job->lane_class];
}

/* The first is about the backend's lanes, and the second about the engines' too. */
static inline bool scheduler_is_busy(const struct scheduler *scheduler)
{
    return scheduler->classes[LANE_LIGHT].busy_lanes || scheduler->classes[LANE_HEAVY].busy_lanes ||
           scheduler->classes[LANE_USER].busy_lanes;
}

static inline bool scheduler_is_idle(const struct scheduler *scheduler)
{
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        if (scheduler->classes[lane_class].busy_lanes)
            return false;
    return true;
}

/* Changes the class of a job that is in no queue and in no batch. */
static inline void scheduler_move_job(struct scheduler *scheduler, struct job *job,
                                      enum lane_class lane_class)
{
    scheduler->classes[job->lane_class].suspects -= job->suspect;
    scheduler->classes[lane_class].suspects += job->suspect;
    job->lane_class = (uint8_t)lane_class;
}

/* Puts a job at the back of its client's queue. */
static inline void scheduler_enqueue(struct scheduler *scheduler, struct job *job, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[job->lane_class];

    job->timing.queued_ns = now_ns;
    pace_release(&class->pace, job_client_queue(job));
    queue_push(&class->queue, job_client_queue(job), job);
}

#endif

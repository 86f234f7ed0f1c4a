/* The library's insides.
 *
 * Locks, in the order that they nest: `control_lock`, for one request on the socket, then `lock`,
 * which guards the rest and is never held while blocking. A function marked "locked" needs `lock`.
 */
#ifndef CLIENT_LIB_CONNECTION_H
#define CLIENT_LIB_CONNECTION_H

#include "cubatch.h"
#include "proto/bounds.h"
#include "proto/ring.h"
#include "proto/util/json.h"
#include "proto/util/list.h"
#include "proto/wire.h"

#include <pthread.h>

/* Each kind of job has half of the slots, so unreaped results never stop a blocking call. */
enum job_kind {
    JOB_SUBMITTED,
    JOB_BLOCKING,
    JOB_KINDS
};
#define SLOTS_OF_A_KIND (RING_SLOTS / JOB_KINDS)

#define STAGING_ALIGNMENT 256U
/* No machine has this much, and sums of such sizes cannot overflow. */
#define SPAN_BYTES_MAX (UINT64_C(1) << 56)

/* What a thread may wait for, besides its own jobs. */
enum want {
    WANT_OWN_JOBS,
    WANT_RESULT,
    WANT_SUBMITTED_SLOT,
    WANT_BLOCKING_SLOT,
};

/* A waiting thread. It lives on that thread's stack. */
struct waiter {
    struct list link;
    enum want want;
    atomic_bool woken;
    bool in_poll;
    pthread_cond_t *signal; /* while it waits on one */
    size_t unfinished;      /* of a blocking call's jobs */
};

struct slot {
    uint64_t tag;
    struct waiter *call;           /* the blocking call, if it is one's */
    struct cubatch_result *result; /* and where that wants the result */
    bool in_flight;
    bool lost; /* with the daemon */
};

struct region {
    uint8_t *data;
    uint64_t size;
    uint64_t handle;
    bool for_staging; /* and so not the program's to free */
};

struct cubatch_pipeline {
    cubatch *gpu;
    uint64_t handle;
    bool makes_record;
    bool has_output;
    bool keeps_state; /* and so is never evicted from the cache */
    int inputs;
    atomic_bool lost_piece; /* of its open item, which the daemon never saw */
    bool stale;             /* cached, but its kernel steps may now mean other kernels */
    struct list link;
    size_t users; /* of a cached one */
    char text[];
};

struct cubatch {
    struct list link; /* of all connections, for fork */
    bool forked;
    pthread_mutex_t control_lock;
    int socket;
    int doorbell;
    int nudge_fd; /* wakes the listener for another thread */
    struct ring ring;

    pthread_mutex_t lock;
    bool dead;
    uint64_t submitted; /* queue positions */
    uint64_t completed;
    struct slot slots[RING_SLOTS];
    uint32_t free_slots[RING_SLOTS]; /* a stack, so that few slots' cache lines are in use */
    uint32_t free_count;
    uint32_t held[JOB_KINDS];
    uint32_t ready[SLOTS_OF_A_KIND]; /* finished, and waiting to be reaped */
    uint64_t ready_head;
    uint64_t ready_tail;

    struct list waiters;
    struct waiter *listener; /* the one waiter that watches the ring */
    bool spin;               /* the last wait was short */
    int poll_fd;             /* -1 until it is asked for */
    int ready_fd;
    bool ready_raised;

    struct region *regions; /* sorted by address */
    size_t region_count;
    struct region launch_blocks; /* once a kernel is loaded */
    struct list opened_pipelines;
    struct list cached_pipelines; /* least recently used first */
    struct list idle_staging;     /* likewise */
};

/* Checks the connection, and that the call's other pointers are `given`. */
static inline enum status connection_check(const cubatch *gpu, bool given, struct error *error)
{
    if (!gpu || !given)
        return failure(error, STATUS_BAD_REQUEST, "%s is NULL",
                       gpu ? "an argument" : "the connection");
    if (gpu->forked)
        return failure(error, STATUS_FORKED,
                       "the connection was made before a fork: connect again in this process");
    return STATUS_OK;
}

/* connection.c */
struct error *last_error(void);
enum status connection_lost(struct error *error);

/* control.c. `request` is taken, and NULL means that memory ran out. Any of `fds`, `result` and
 * `received` may be NULL. */
cJSON *control_request(const char *command);
enum status control_call(cubatch *gpu, cJSON *request, const struct wire_fds *fds, cJSON **result,
                         struct wire_fds *received, struct error *error);
/* The same, but `body` is the reply's error if it has no result. */
enum status control_call_for_body(cubatch *gpu, cJSON *request, const struct wire_fds *fds,
                                  cJSON **body, struct wire_fds *received, struct error *error);
cJSON *control_request_about(const char *command, const char *key, uint64_t value);
/* For a handle that the program gave, which may be anything. */
cJSON *control_request_for(const char *command, uint64_t handle);
/* Gives a handle back. It goes with the connection if this fails, so nothing is reported. */
void control_give_back(cubatch *gpu, const char *command, uint64_t handle);

/* job.c */
/* Locked. Memory outside regions gives a span with a size and no region. A launch gets an empty
 * span, for launch_write. */
enum status job_encode(const cubatch *gpu, cubatch_pipeline *pipeline,
                       const struct cubatch_job *job, struct ring_job *entry, struct error *error);
void result_decode(struct cubatch_result *result, const struct ring *ring, uint32_t slot,
                   uint64_t tag);
void result_fail(struct cubatch_result *result, uint64_t tag, const struct error *error);

/* What the program gave for one of the entry's spans. */
const void *job_span_data(const struct cubatch_job *job, const struct ring_job *entry,
                          unsigned index);

static inline bool span_is_output(const struct ring_job *entry, unsigned index)
{
    return entry->output_spans && index == entry->input_spans;
}

static inline bool span_is_outside(const struct ring_span *span)
{
    return span->size && !span->region;
}

/* launch.c */
struct launch_plan {
    uint64_t outside; /* a bit for each argument that is in no region */
    uint64_t bytes;   /* to stage those */
    const struct region *staging;
    uint64_t offset;
};
enum status launch_make_room(cubatch *gpu, struct error *error);
/* To staging, or `back` from it. */
void launch_copy(const struct cubatch_launch *launch, const struct launch_plan *plan, bool back);
/* Both locked. The second comes just before the job is pushed. */
enum status launch_check(const cubatch *gpu, const struct cubatch_launch *launch,
                         struct launch_plan *plan, struct error *error);
void launch_write(const cubatch *gpu, const struct cubatch_launch *launch,
                  const struct launch_plan *plan, struct ring_job *entry);

/* queue.c, all locked. */
static inline uint32_t queue_next_slot(const cubatch *gpu)
{
    return gpu->free_slots[gpu->free_count - 1];
}
void queue_push(cubatch *gpu, const struct ring_job *entry, struct slot slot);
void queue_publish(cubatch *gpu);
void queue_drain(cubatch *gpu);
/* Ends the connection: fails its unfinished jobs and wakes every waiter. */
void queue_mark_dead(cubatch *gpu);

/* wait.c, all locked. Call wait_once until the thing wanted has come, then wait_leave. */
void waiter_init(struct waiter *waiter, enum want want);
void wait_once(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns);
void wait_leave(cubatch *gpu);
void wait_wake(cubatch *gpu, struct waiter *waiter);
void wait_wake_all(cubatch *gpu, enum want want);
/* Without blocking, takes completions and notices a dead daemon. */
void wait_check(cubatch *gpu);

/* regions.c */
/* `region` comes with its size and its purpose. */
enum status region_create(cubatch *gpu, struct region *region, struct error *error);
/* Returns whether there was such a region. */
bool region_destroy(cubatch *gpu, const void *data, bool for_staging);
const struct region *region_find(const cubatch *gpu, const void *address); /* locked */
void regions_clear(cubatch *gpu);

/* pipelines.c: pipelines kept open by their text. */
enum status pipeline_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                            struct error *error);
void pipeline_return(cubatch_pipeline *pipeline);
cJSON *pipeline_request(const char *command, const char *text);
enum status pipeline_check_length(const char *text, struct error *error);
/* Closes the cached pipelines that have a kernel step, as soon as they are unused. */
void pipelines_forget_kernels(cubatch *gpu);
void pipelines_clear(cubatch *gpu);

/* staging.c: regions that blocking calls copy ordinary memory through, one call at a time. */
struct staging {
    struct list link;
    struct region region;
};
enum status staging_borrow(cubatch *gpu, uint64_t size, struct staging **borrowed,
                           struct error *error);
void staging_return(cubatch *gpu, struct staging *staging);
void staging_clear(cubatch *gpu);

#endif

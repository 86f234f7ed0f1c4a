/* Memory that jobs name: a client's shared region, or a slab that resident buffers are cut from. */
#ifndef DAEMON_WORKER_MEMORY_REGION_H
#define DAEMON_WORKER_MEMORY_REGION_H

#include "daemon/ipc/channel.h"
#include "daemon/worker/memory/blocking_thread.h"

struct account;
struct client;

enum region_action {
    REGION_MAP,   /* a region, or a slab that an earlier worker left on the device */
    REGION_LOAD,  /* a slab, to the device */
    REGION_SPILL, /* a slab, to the host */
    REGION_DROP,
};

struct region {
    uint8_t *host;   /* NULL for a slab */
    uint8_t *device; /* NULL if a region is not pinned, or a slab is not on the device */
    uint64_t size;
    uint64_t identity; /* equal for two that are the same memory */
    uint64_t handle;
    uint64_t session;
    struct client *client;
    uint32_t users; /* each handle, each span of a job, and a task */
    bool usable;
    bool is_slab;
    bool pin;
    bool reply_when_mapped;
    bool reply_when_gone;

    /* A slab's. */
    bool moving;
    bool is_state; /* of the pipeline whose handle it has */
    bool refused;  /* a state, by the supervisor: `error` says why */
    enum residency residency;
    uint32_t buffer_count;
    uint32_t running; /* spans of jobs that are in batches */
    struct account *account;
    struct list recency;

    /* While it has a task, these and the two addresses are the helper thread's. */
    struct task task;
    enum region_action action;
    int fd; /* of what is yet to be mapped, or of a spilled slab */
    struct error error;
};

struct buffer {
    struct region *slab;
    uint64_t offset;
    uint64_t size;
    const _Atomic uint64_t *lost_mark; /* It holds the handle if the buffer is lost. */
};

/* The chore's `run`: does the task, and leaves the outcome in the region's error. */
void region_do_task(struct task *task, struct backend *backend);

/* Every task but TASK_DROP is one of the region's users, until it is collected. */
void region_submit(struct blocking_thread *blocking, struct region *region,
                   enum region_action action);

/* Gives up one use. After the last, the region goes to be dropped. */
static inline void region_release(struct blocking_thread *blocking, struct region *region)
{
    if (--region->users == 0)
        region_submit(blocking, region, REGION_DROP);
}

#endif

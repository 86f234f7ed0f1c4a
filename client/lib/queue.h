/* The client's end of the ring: its slots, and the results that wait to be reaped. The caller of
 * each function holds the connection's lock. */
#ifndef CLIENT_LIB_QUEUE_H
#define CLIENT_LIB_QUEUE_H

#include "client/lib/block_pool.h"
#include "client/lib/waiter.h"
#include "cubatch.h"
#include "proto/ring.h"

/* Each kind of job has half of the slots, so unreaped results never stop a blocking call. */
enum job_kind {
    JOB_SUBMITTED,
    JOB_BLOCKING,
    JOB_KINDS
};
#define SLOTS_OF_A_KIND (RING_SLOTS / JOB_KINDS)

/* The library's private record of the job in one slot of the ring. */
struct slot {
    uint64_t tag;
    struct waiter *call; /* This is the job's blocking call, or NULL if it has none. */
    union {
        struct cubatch_result *result; /* A blocking call wants the result here. */
        struct block *block; /* A submitted job's extension is in this, unless it is NULL. */
    };
    bool gives_record; /* The ring's result holds a record, and not the shape of an array. */
    bool in_flight;
    bool lost; /* The connection ended before the job finished. */
};

struct slot_table {
    uint32_t free_count;
    uint32_t used[JOB_KINDS];
    uint32_t free[RING_SLOTS]; /* This is a stack, so that few slots' cache lines are in use. */
    struct slot entries[RING_SLOTS];
};

/* The slots of submitted jobs that have finished and wait to be reaped, oldest first. */
struct ready_list {
    uint64_t head;
    uint64_t tail;
    uint32_t slots[SLOTS_OF_A_KIND];
};

struct queue {
    struct ring ring;
    int doorbell;
    uint64_t submitted; /* These two are the client's positions in the ring's two queues. */
    uint64_t completed;
    struct slot_table slots;
    struct ready_list ready;
    struct block_pool blocks;
};

/* The queue must start as zeros. It has no ring or doorbell yet. */
void queue_init(struct queue *queue);

static inline bool queue_is_full(const struct queue *queue, enum job_kind kind)
{
    return queue->slots.used[kind] == SLOTS_OF_A_KIND;
}

/* Returns the slot that the next queue_push will use. */
static inline uint32_t queue_next_slot(const struct queue *queue)
{
    return queue->slots.free[queue->slots.free_count - 1];
}

/* Writes a job to a free slot. The daemon sees it after the next connection_publish. */
void queue_push(struct queue *queue, const struct ring_job *entry, struct slot slot);

/* Takes the finished jobs from the ring, and wakes the threads that wait for them. Returns false if
 * the daemon has named a slot that it was not given. */
bool queue_take_completions(struct queue *queue, const struct waiter_list *waiters);

/* Fails every job that is in flight, because the connection has ended. */
void queue_fail_unfinished(struct queue *queue, const struct waiter_list *waiters);

static inline bool queue_has_result(const struct queue *queue)
{
    return queue->ready.head != queue->ready.tail;
}

/* Copies out up to `capacity` results of submitted jobs, and returns how many. */
size_t queue_reap(struct queue *queue, struct cubatch_result *results, size_t capacity);

/* Asks the daemon not to start the submitted jobs that have this tag, or all of them if `tag` is
 * NULL. Returns false if the daemon has gone. */
bool queue_cancel(struct queue *queue, const uint64_t *tag);

/* The same, for the jobs of one blocking call. */
bool queue_cancel_call(struct queue *queue, const struct waiter *call);

#endif

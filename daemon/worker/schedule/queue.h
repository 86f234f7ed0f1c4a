/* Jobs that wait for a lane. Each client has a queue of its own, and the client that has been
 * served least goes next. So a deep queue gains nothing, and a shallow one does not wait for a
 * whole round of the others. */
#ifndef DAEMON_WORKER_SCHEDULE_QUEUE_H
#define DAEMON_WORKER_SCHEDULE_QUEUE_H

#include "daemon/worker/run/job.h"
#include "proto/util/clock.h"

/* A turn is this much work, or one job that is more. Small jobs go in runs, because a client whose
 * jobs finish together is told once, where mixed jobs would have it told after every batch. */
#define TURN_KIB 256U
#define JOB_KIB_MIN 4U

/* A byte of scratch counts as this many times less work than a byte that is moved. A batch may also
 * have only this much scratch for each byte that it may move, which keeps it short when memory is
 * plentiful. */
#define SCRATCH_FACTOR 32U

/* A client is prompt if its next job comes this soon after a result. */
#define PROMPT_NS (150 * NS_PER_US)

/* One client's jobs, with the oldest first. It starts as zeros. */
struct client_queue {
    struct job *first;
    struct job *last;
    uint64_t served; /* KiB of work, each times its job's cost factor */
    uint64_t ticket; /* Of two clients that have been served equally, the earlier goes first. */
    uint64_t finished_ns; /* when its last paced job finished: see pace.h */
    uint32_t heap_index;  /* while it has jobs, and it is not its turn */
};

/* All clients' jobs of one lane class. It starts as zeros. */
struct queue {
    struct client_queue *current; /* whose turn it is, if that is settled */
    uint64_t turn_kib;            /* the work that it has had in this turn */
    uint64_t clock;               /* at least what any client had been served when its turn began */
    uint64_t most_served;
    uint64_t tickets;
    struct client_queue **heap;
    uint32_t count;
    uint32_t capacity;
};

/* Makes room for that many clients, so that no other call can fail. */
enum status queue_reserve(struct queue *queue, uint32_t clients, struct error *error);
void queue_clear(struct queue *queue);

/* Only the inline calls below use these two. */
void queue_join(struct queue *queue, struct client_queue *client);
void queue_begin_turn(struct queue *queue);

/* The current client goes back among the others, if it still has jobs. */
void queue_end_turn(struct queue *queue);

/* Sends the current client behind all the others, with its jobs as they are. */
void queue_pass_over(struct queue *queue);

/* Undoes a pop, and makes it that client's turn. */
void queue_push_front(struct queue *queue, struct client_queue *client, struct job *job);

/* `before` is the job in front of it, or NULL. */
void queue_remove(struct queue *queue, struct client_queue *client, struct job *before,
                  struct job *job);

static inline uint64_t work_kib(uint64_t moved_bytes, uint64_t scratch_bytes)
{
    return max_u64((moved_bytes + scratch_bytes / SCRATCH_FACTOR) / KIB, JOB_KIB_MIN);
}

/* A stack goes a batch at a time, so it is judged here by one item, as that many jobs would be. */
static inline uint64_t job_work_kib(const struct job *job)
{
    return work_kib(job->moved_bytes, job->memory.scratch_bytes);
}

/* A client whose queue was empty may be two of its turns behind the clock. That lets a client with
 * one job in flight make up for the time between its jobs, and an idle one saves up nothing. */
static inline uint64_t queue_credit(uint64_t job_kib, uint8_t cost_factor)
{
    return 2 * max_u64(job_kib, TURN_KIB) * cost_factor;
}

static inline bool queue_is_prompt(const struct client_queue *client, const struct job *job)
{
    return job->timing.queued_ns < client->finished_ns + PROMPT_NS;
}

static inline bool queue_is_empty(const struct queue *queue)
{
    return !queue->current && queue->count == 0;
}

static inline void queue_push(struct queue *queue, struct client_queue *client, struct job *job)
{
    struct job *last = client->first ? client->last : NULL;

    job->next = NULL;
    *(last ? &last->next : &client->first) = job;
    client->last = job;
    if (!last)
        queue_join(queue, client);
}

/* The job whose turn it is, or NULL. No later arrival takes that turn away. */
static inline struct job *queue_peek(struct queue *queue)
{
    if (!queue->current && queue->count)
        queue_begin_turn(queue);
    return queue->current ? queue->current->first : NULL;
}

/* Counts work against the current client. */
static inline void queue_charge(struct queue *queue, uint64_t kib, uint8_t cost_factor)
{
    queue->turn_kib += kib;
    queue->current->served += kib * cost_factor;
}

static inline void queue_refund(struct client_queue *client, uint64_t kib, uint8_t cost_factor)
{
    client->served -= kib * cost_factor;
}

/* Removes the job whose turn it is. */
static inline void queue_pop(struct queue *queue)
{
    struct client_queue *client = queue->current;

    client->first = client->first->next;
    if (!client->first || queue->turn_kib >= TURN_KIB)
        queue_end_turn(queue);
}

#endif

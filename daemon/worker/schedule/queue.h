/* Jobs that wait for a lane. Each client has a line, and the line that has been served least goes
 * next. So a deep queue gains nothing, and a shallow one does not wait for a round of the rest. */
#ifndef DAEMON_WORKER_SCHEDULE_QUEUE_H
#define DAEMON_WORKER_SCHEDULE_QUEUE_H

#include "daemon/worker/run/job.h"
#include "proto/util/clock.h"

/* A turn is this much work, or one job that is more. Small jobs go in runs because a client whose
 * jobs finish together costs one completion, where mixed ones cost one from every batch. */
#define TURN_KIB 256U
#define JOB_KIB_MIN 4U
/* A client is prompt if its next job comes this soon after a result. */
#define PROMPT_NS (150 * NS_PER_US)

/* One client's jobs, oldest first. It starts as zeros. */
struct client_queue {
    struct job *first;
    struct job *last;
    uint64_t served;      /* KiB of work, each times its job's price */
    uint64_t ticket;      /* the earlier of two equal lines goes first */
    uint64_t finished_ns; /* when its last job did, of those that pace.h heeds */
    uint32_t heap_index;  /* in the heap, while it has jobs and it is not its turn */
};

/* It starts as zeros. */
struct queue {
    struct client_queue *current; /* whose turn it is, if that is settled */
    uint64_t turn_kib;            /* that it has had */
    uint64_t clock;               /* at least what any line had been served as its turn began */
    uint64_t most_served;
    uint64_t tickets;
    struct client_queue **heap;
    uint32_t count;
    uint32_t capacity;
};

/* Makes room for that many lines, so that nothing else can fail. */
enum status queue_reserve(struct queue *queue, uint32_t clients, struct error *error);
void queue_clear(struct queue *queue);

/* For the inline calls below. */
void queue_join(struct queue *queue, struct client_queue *client);
void queue_begin_turn(struct queue *queue);

/* The current line goes back among the others, if it still has jobs. */
void queue_end_turn(struct queue *queue);

/* Sends the current line behind all the others, with its jobs as they are. */
void queue_pass_over(struct queue *queue);

/* Undoes a pop, and makes it that line's turn. */
void queue_push_front(struct queue *queue, struct client_queue *client, struct job *job);

/* `before` is the job in front of it, or NULL. */
void queue_remove(struct queue *queue, struct client_queue *client, struct job *before,
                  struct job *job);

/* A line that was empty may be this far behind the clock: two of its turns. That lets a client with
 * one job in flight make up for the time between its jobs, and an idle one hoard nothing. */
static inline uint64_t queue_credit(uint64_t job_kib, uint8_t cost_factor)
{
    return 2 * max_u64(job_kib, TURN_KIB) * cost_factor;
}

static inline bool queue_is_prompt(const struct client_queue *client, const struct job *job)
{
    return job->queued_ns < client->finished_ns + PROMPT_NS;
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

/* What lies between a job's steps is work too, though far less for each byte. */
static inline uint64_t queue_work_kib(const struct job *job)
{
    return max_u64((job_moved_bytes(job) + job_scratch_bytes(job) / SCRATCH_FACTOR) / KIB,
                   JOB_KIB_MIN);
}

/* Counts a job, or a piece of one, against the current line. */
static inline void queue_charge(struct queue *queue, const struct job *job)
{
    const uint64_t kib = queue_work_kib(job);

    queue->turn_kib += kib;
    queue->current->served += kib * job->cost_factor;
}

static inline void queue_refund(struct client_queue *client, const struct job *job)
{
    client->served -= queue_work_kib(job) * job->cost_factor;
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

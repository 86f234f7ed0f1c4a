/* Jobs that wait for a lane. Each client has a queue of its own. The user who has been served least
 * goes next, and then whichever of that user's clients has been served least. So neither a deep
 * queue nor more connections gain anything, and a shallow queue does not wait for a whole round. */
#ifndef DAEMON_WORKER_SCHEDULE_QUEUE_H
#define DAEMON_WORKER_SCHEDULE_QUEUE_H

#include "daemon/worker/run/job.h"
#include "daemon/worker/schedule/shares.h"
#include "proto/util/clock.h"

/* A client is prompt if its next job comes this soon after a result. */
#define PROMPT_NS (150 * NS_PER_US)

/* Under load, each priority gets four times the share of the one below. */
#define COST_FACTOR_HIGH 1U
#define COST_FACTOR_NORMAL 4U
#define COST_FACTOR_LOW 16U
#define PRIORITIES 3U

/* One user's clients that have jobs waiting. It starts as zeros. */
struct user_queue {
    struct share share;
    struct shares clients;
    uint32_t counts[PRIORITIES]; /* of the clients in the heap, from the highest priority */
};

/* One client's jobs, with the oldest first. It starts as zeros, except for its user. */
struct client_queue {
    struct job *first;
    struct job *last;
    struct user_queue *user;
    struct share share;
    uint8_t priority;     /* its index in its user's counts, while it is in the heap */
    uint8_t user_factor;  /* the cost factor at which its user paid for its last turn */
    uint64_t finished_ns; /* when its last paced job finished: see pace.h */
    struct client_queue *next_parked;
};

/* All clients' jobs of one lane class. It starts as zeros, except for the first two members. */
struct queue {
    /* A turn is this much work, or one job that is more. Small jobs go in runs, because a client
     * whose jobs finish together is told once, and not after every batch. */
    uint64_t turn_min_ns;
    uint64_t turn_max_ns;         /* Longer jobs are cut up. */
    struct client_queue *current; /* whose turn it is, if that is settled */
    uint64_t turn_ns;             /* the work that it has had in this turn */
    uint64_t turn_served;         /* the same, times the jobs' cost factors */
    uint64_t turn_end_ns;         /* The turn is over once it has had this much. */
    struct shares users;
    struct client_queue *parked; /* in the order that they were parked */
    struct client_queue *last_parked;
};

/* Only the inline calls below use these two. */
void queue_join(struct queue *queue, struct client_queue *client);
void queue_begin_turn(struct queue *queue);

/* The current client goes back among the others, if it still has jobs. */
void queue_end_turn(struct queue *queue);

/* The first call sets the current client aside, so that others can go. It keeps its place for the
 * second call, which must come before any job is added or removed other than the current one. */
void queue_park(struct queue *queue);
void queue_unpark_all(struct queue *queue);

/* Parks the current client, and sends it behind all the others. */
void queue_pass_over(struct queue *queue);

/* Puts a job in front of its client's others. The second call also makes it that client's turn. */
void queue_push_front(struct queue *queue, struct client_queue *client, struct job *job);
void queue_undo_pop(struct queue *queue, struct client_queue *client, struct job *job);

/* Puts a job behind those of its client's that hold memory, and in front of the rest. */
void queue_push_holder(struct queue *queue, struct client_queue *client, struct job *job);

/* Moves one of the current client's jobs to its front. `before` is the job in front of it. */
void queue_bring_forward(struct queue *queue, struct job *before);

/* `before` is the job in front of it, or NULL. */
void queue_remove(struct queue *queue, struct client_queue *client, struct job *before,
                  struct job *job);

/* Changes what a client was charged for work in an earlier turn. */
void queue_correct(struct queue *queue, struct client_queue *client, int64_t ns,
                   uint8_t cost_factor);

/* The client whose turn would begin next. The queue is not empty, and no turn has begun. */
const struct client_queue *queue_next_client(const struct queue *queue);

/* How much more one client has been served than another. For different users, it compares those. */
static inline int64_t queue_lead(const struct client_queue *client, const struct client_queue *over)
{
    return (int64_t)(client->user == over->user
                         ? client->share.served - over->share.served
                         : client->user->share.served - over->user->share.served);
}

/* A client whose queue was empty may be two of its turns behind the clock. That lets a client with
 * one job in flight make up for the time between its jobs, and an idle one saves up nothing. */
static inline uint64_t queue_credit(const struct queue *queue, uint64_t job_ns, uint8_t cost_factor)
{
    return 2 * max_u64(min_u64(job_ns, queue->turn_max_ns), queue->turn_min_ns) * cost_factor;
}

static inline bool queue_is_prompt(const struct client_queue *client, const struct job *job)
{
    return job->timing.queued_ns < client->finished_ns + PROMPT_NS;
}

static inline bool queue_is_empty(const struct queue *queue)
{
    return !queue->current && queue->users.count == 0;
}

/* Whether at least two clients are waiting, apart from the current one. */
static inline bool queue_is_crowded(const struct queue *queue)
{
    return queue->users.count > 1 ||
           (queue->users.count &&
            container_of(queue->users.heap[0], struct user_queue, share)->clients.count > 1);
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
    if (!queue->current && queue->users.count)
        queue_begin_turn(queue);
    return queue->current ? queue->current->first : NULL;
}

/* Counts work against the current client. */
static inline void queue_charge(struct queue *queue, uint64_t ns, uint8_t cost_factor)
{
    queue->turn_ns += ns;
    queue->turn_served += ns * cost_factor;
}

/* Removes the job whose turn it is. */
static inline void queue_pop(struct queue *queue)
{
    struct client_queue *client = queue->current;

    client->first = client->first->next;
    if (!client->first || queue->turn_ns >= queue->turn_end_ns)
        queue_end_turn(queue);
}

#endif

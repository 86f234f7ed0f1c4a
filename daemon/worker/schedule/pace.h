/* With strict shares, this holds busy clients to the pace of one whose queue is shallow.
 *
 * A client with one job in flight has none waiting when its turn comes, and so would get only one
 * lane's share of the device. So once its queue has emptied, the others may get only a few turns
 * ahead of it, for as long as it is prompt. Lanes may stand idle meanwhile.
 */
#ifndef DAEMON_WORKER_SCHEDULE_PACE_H
#define DAEMON_WORKER_SCHEDULE_PACE_H

#include "daemon/worker/schedule/queue.h"

/* Each queue has one. It starts as zeros, except for the first member. */
struct pace {
    bool is_strict; /* Otherwise it does nothing. */
    /* Of the clients that should soon have another job, the one that has been served least. */
    const struct client_queue *awaited;
    uint64_t until_ns;
    uint64_t cost_ns; /* of that client's last job */
    uint8_t cost_factor;
};

/* Only the inline calls below use these two. */
void pace_await(struct pace *pace, const struct client_queue *client, const struct job *job,
                uint64_t cost_ns, uint64_t now_ns);
bool pace_is_ahead(struct pace *pace, const struct queue *queue, uint64_t now_ns);

/* Call this when that much of the job's work has left its client's queue for a batch. */
static inline void pace_started(struct pace *pace, const struct client_queue *client,
                                const struct job *job, uint64_t cost_ns, uint64_t now_ns)
{
    if (pace->is_strict && !client->first)
        pace_await(pace, client, job, cost_ns, now_ns);
}

/* With strict shares, call this when a job has finished. */
static inline void pace_finished(struct pace *pace, struct client_queue *client, uint64_t now_ns)
{
    client->finished_ns = now_ns;
    if (client == pace->awaited)
        pace->until_ns = min_u64(pace->until_ns, now_ns + PROMPT_NS);
}

/* Call this when the client has a job again, or is to be freed. */
static inline void pace_release(struct pace *pace, const struct client_queue *client)
{
    if (client == pace->awaited)
        pace->awaited = NULL;
}

/* Whether the next turn must not begin yet. */
static inline bool pace_must_wait(struct pace *pace, const struct queue *queue, uint64_t now_ns)
{
    return pace->awaited && pace_is_ahead(pace, queue, now_ns);
}

#endif

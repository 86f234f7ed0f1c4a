/* Holds busy clients to the pace of one whose queue is shallow.
 *
 * A client with one job in flight has none waiting when its turn comes, and so would get only one
 * lane's share of the device. So once its queue has emptied, the others may get only a few turns
 * ahead of it, for as long as it is prompt. Lanes may stand idle meanwhile.
 */
#ifndef DAEMON_WORKER_SCHEDULE_PACE_H
#define DAEMON_WORKER_SCHEDULE_PACE_H

#include "daemon/worker/schedule/queue.h"
#include "kernels/backend/backend.h"

/* Each queue has one. It starts as zeros, except for the first two members. */
struct pace {
    const struct backend_tuning *tuning;
    bool is_strict; /* It waits even where the device is then mostly idle. */
    /* Of the clients that should soon have another job, the one that has been served least. */
    const struct client_queue *awaited;
    uint64_t until_ns;
    uint64_t kib; /* the work of that client's last job */
    uint8_t cost_factor;
};

/* Only the inline calls below use these two. */
void pace_await(struct pace *pace, const struct queue *queue, const struct client_queue *client,
                const struct job *job, uint64_t kib, uint64_t now_ns);
bool pace_is_ahead(struct pace *pace, const struct queue *queue, uint64_t now_ns);

static inline bool pace_applies(const struct pace *pace, const struct job *job)
{
    return (job->memory.uses_device && pace->tuning->one_lane_suffices) || pace->is_strict;
}

/* Call this when `kib` of the job's work has left its client's queue for a batch. */
static inline void pace_started(struct pace *pace, const struct queue *queue,
                                const struct client_queue *client, const struct job *job,
                                uint64_t kib, uint64_t now_ns)
{
    if (pace_applies(pace, job) && !client->first)
        pace_await(pace, queue, client, job, kib, now_ns);
}

/* Call this when a job that pacing applies to has finished. */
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

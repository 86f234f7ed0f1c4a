#include "daemon/worker/schedule/pace.h"

/* A job that runs longer than its cost suggests must not hold the others back. */
#define AWAITED_NS_MAX NS_PER_MS
/* Clients of far larger jobs would run in bursts, with the device idle between them. */
#define PEER_FACTOR 4U

void pace_await(struct pace *pace, const struct client_queue *client, const struct job *job,
                uint64_t cost_ns, uint64_t now_ns)
{
    if (!queue_is_prompt(client, job) ||
        (pace->awaited && now_ns < pace->until_ns && queue_lead(client, pace->awaited) > 0))
        return;
    pace->awaited = client;
    pace->until_ns = now_ns + AWAITED_NS_MAX;
    pace->cost_ns = cost_ns;
    pace->cost_factor = job->cost_factor;
}

bool pace_is_ahead(struct pace *pace, const struct queue *queue, uint64_t now_ns)
{
    if (now_ns >= pace->until_ns)
        pace->awaited = NULL;
    if (!pace->awaited || queue->current || queue_is_empty(queue))
        return false;

    const struct client_queue *next = queue_next_client(queue);
    const struct job *job = next->first;
    return job->cost_factor == pace->cost_factor &&
           min_u64(job->cost_ns * job->item_count, queue->turn_max_ns) <=
               PEER_FACTOR * pace->cost_ns &&
           queue_lead(next, pace->awaited) >
               (int64_t)queue_credit(queue, pace->cost_ns, pace->cost_factor);
}

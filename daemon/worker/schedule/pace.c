#include "daemon/worker/schedule/pace.h"

/* With less than this in flight from all clients together, the device would be mostly idle. */
#define BUSY_KIB 4096U
/* A job that runs longer than its bytes suggest must not hold the others back. */
#define AWAITED_NS_MAX NS_PER_MS
/* Clients of far larger jobs would run in bursts, with the device idle between them. */
#define PEER_FACTOR 4U

void pace_await(struct pace *pace, const struct queue *queue, const struct client_queue *client,
                const struct job *job, uint64_t kib, uint64_t now_ns)
{
    const uint64_t clients = max_u64(queue->count, 1) + 1;

    if (!queue_is_prompt(client, job) ||
        (!pace->is_strict && kib * job->ring->job_count * clients < BUSY_KIB) ||
        (pace->awaited && now_ns < pace->until_ns && pace->awaited->served < client->served))
        return;
    pace->awaited = client;
    pace->until_ns = now_ns + AWAITED_NS_MAX;
    pace->kib = kib;
    pace->cost_factor = job->cost_factor;
}

bool pace_is_ahead(struct pace *pace, const struct queue *queue, uint64_t now_ns)
{
    if (now_ns >= pace->until_ns)
        pace->awaited = NULL;
    if (!pace->awaited || queue->current || queue->count == 0)
        return false;

    const struct client_queue *next = queue->heap[0];
    const uint64_t next_kib = min_u64(job_work_kib(next->first) * next->first->item_count,
                                      pace->tuning->batch_bytes / KIB);
    return next->first->cost_factor == pace->cost_factor && next_kib <= PEER_FACTOR * pace->kib &&
           next->served > pace->awaited->served + queue_credit(pace->kib, pace->cost_factor);
}

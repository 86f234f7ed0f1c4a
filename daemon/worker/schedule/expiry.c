#include "daemon/worker/schedule/expiry.h"

#include "daemon/worker/schedule/finish.h"

static void check_at(struct scheduler *scheduler, struct expiry *expiry, uint64_t ns)
{
    /* However often a client asks, its jobs are checked at most once a millisecond. */
    ns = max_u64(ns, expiry->checked_ns + NS_PER_MS);
    expiry->due_ns = list_is_empty(&expiry->link) ? ns : min_u64(expiry->due_ns, ns);
    scheduler->expiry_due_ns = min_u64(scheduler->expiry_due_ns, ns);
    list_append(&scheduler->expiring, &expiry->link);
}

enum status expiry_check(struct scheduler *scheduler, const struct job *job, uint64_t now_ns,
                         struct error *error)
{
    const uint32_t deadline_ms = job->timing.deadline_ms;
    const int32_t left_ms = (int32_t)(deadline_ms - ring_clock_ms(now_ns));

    if (finish_check_cancelled(job, error))
        return error_status(error);
    if (job->started)
        return STATUS_OK;
    if (deadline_ms && left_ms <= 0)
        return failure(error, STATUS_EXPIRED, "the job's deadline passed before it could start");
    if (deadline_ms)
        check_at(scheduler, &job_client(job)->expiry,
                 (now_ns / NS_PER_MS + (uint64_t)left_ms) * NS_PER_MS);
    return STATUS_OK;
}

void expiry_look_for_cancellations(struct scheduler *scheduler, struct scheduled_client *client,
                                   uint64_t now_ns)
{
    const uint32_t cancellations = atomic_load(&client->ring.shared.header->cancellations);

    if (cancellations != client->expiry.cancellations)
        check_at(scheduler, &client->expiry, now_ns);
    client->expiry.cancellations = cancellations;
}

static void sweep_queue(struct scheduler *scheduler, struct client_queue *client, uint64_t now_ns)
{
    struct job *before = NULL;
    struct error error;

    for (struct job *job = client->first, *next = NULL; job; job = next) {
        next = job->next;
        if (expiry_check(scheduler, job, now_ns, &error)) {
            queue_remove(&scheduler->classes[job->lane_class].queue, client, before, job);
            finish_abandon(scheduler, job, &error);
        } else {
            before = job;
        }
    }
}

void expiry_sweep(struct scheduler *scheduler, uint64_t now_ns)
{
    struct list all;

    /* Checking a client's jobs may put the client in the list again. */
    list_init(&all);
    list_for_each (node, &scheduler->expiring) {
        list_remove(node);
        list_append(&all, node);
    }
    scheduler->expiry_due_ns = NEVER_NS;
    list_for_each (node, &all) {
        struct scheduled_client *client = container_of(node, struct scheduled_client, expiry.link);

        list_remove(node);
        if (client->expiry.due_ns > now_ns) {
            check_at(scheduler, &client->expiry, client->expiry.due_ns);
            continue;
        }
        client->expiry.checked_ns = now_ns;
        for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
            sweep_queue(scheduler, &client->queues[lane_class], now_ns);
    }
}

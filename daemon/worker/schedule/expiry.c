#include "daemon/worker/schedule/expiry.h"

#include "proto/util/clock.h"

static void sweep_at(struct client *client, uint64_t ns)
{
    struct worker *worker = client->worker;

    /* However often a client asks, its jobs are gone through once a millisecond. */
    ns = max_u64(ns, client->swept_ns + NS_PER_MS);
    client->sweep_ns = list_is_empty(&client->expiring) ? ns : min_u64(client->sweep_ns, ns);
    worker->sweep_ns = min_u64(worker->sweep_ns, ns);
    list_append(&worker->expiring, &client->expiring);
}

enum status expiry_check(const struct job *job, struct error *error)
{
    struct client *client = job->client;
    const uint64_t now_ns = client->worker->now_ns;
    const int32_t left_ms = (int32_t)(job->deadline_ms - ring_clock_ms(now_ns));

    /* One that has started may have written part of its output, so it goes on to the end. */
    if (job->started)
        return STATUS_OK;
    if (*(const volatile uint8_t *)&client->ring.jobs[job->slot].cancelled)
        return failure(error, STATUS_CANCELLED, "the job was cancelled before it started");
    if (job->deadline_ms && left_ms <= 0)
        return failure(error, STATUS_EXPIRED, "the job's deadline passed before it could start");
    if (job->deadline_ms)
        sweep_at(client, (now_ns / NS_PER_MS + (uint64_t)left_ms) * NS_PER_MS);
    return STATUS_OK;
}

void expiry_look_for_cancellations(struct client *client)
{
    const uint32_t cancellations = atomic_load(&client->ring.header->cancellations);

    if (cancellations != client->cancellations)
        sweep_at(client, client->worker->now_ns);
    client->cancellations = cancellations;
}

static void sweep_line(struct queue *queue, struct client_queue *line)
{
    struct job *before = NULL;
    struct error error;

    for (struct job *job = line->first, *next = NULL; job; job = next) {
        next = job->next;
        if (expiry_check(job, &error)) {
            queue_remove(queue, line, before, job);
            scheduler_abandon(job, &error);
        } else {
            before = job;
        }
    }
}

void expiry_sweep(struct worker *worker)
{
    struct list all;

    /* Going through a client's jobs may list it again. */
    list_init(&all);
    list_for_each (node, &worker->expiring) {
        list_remove(node);
        list_append(&all, node);
    }
    worker->sweep_ns = NEVER_NS;
    list_for_each (node, &all) {
        struct client *client = container_of(node, struct client, expiring);

        list_remove(node);
        if (client->sweep_ns > worker->now_ns) {
            sweep_at(client, client->sweep_ns);
            continue;
        }
        client->swept_ns = worker->now_ns;
        for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
            sweep_line(&worker->scheduler.queues[lane_class], &client->lines[lane_class]);
    }
}

#include "daemon/worker/run/results.h"

#include "daemon/worker/run/state.h"

#include <string.h>

static void count(struct client *client, _Atomic uint64_t *counter)
{
    counter_add(counter, 1);
    list_append(&client->worker->unpublished, &client->unpublished);
}

void result_refuse(struct job *job, const struct error *error)
{
    struct client *client = job->client;

    /* The item has lost a piece, so none may continue it. */
    if (job_is_piece(job))
        journal_keep(client->journal, job->slot, job->pipeline->handle, NULL, 0);
    journal_fail(client->journal, &client->ring, job->slot, error);
    count(client, &client->worker->counters->jobs_failed);
}

/* Results are written in place. Reading back a struct built on the stack would wait for every
 * earlier store, and those miss the cache. */
static void succeed(struct job *job, const uint64_t *partial)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    struct client *client = job->client;
    struct ring_result *result = &client->ring.results[job->slot];

    if (pipeline->keeps_state)
        state_keep(job);
    result->status = STATUS_OK;
    result->format = job->out.format;
    memset(result->record, 0, sizeof result->record);
    if (pipeline->partial_words && !job->out.size) {
        pipeline_last_kind(pipeline)->finish(partial, result->record);
    } else {
        result->array.size = job->out.size;
        result->array.width = job->out.width;
        result->array.height = job->out.height;
        result->array.channels = job->out.channels;
    }
    ring_queue_put(&client->ring.completed, journal_read(&client->journal->completed), job->slot);
    journal_commit(client->journal, job->slot);
    count(client, &client->worker->counters->jobs_completed);
}

/* For a record that is a piece's, or too large for a result. */
__attribute__((noinline)) static void finish_record(struct job *job, const uint64_t *partial)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    const uint64_t handle = job->pipeline->handle;
    struct backend *backend = job->client->worker->backend;
    const uint64_t *kept =
        job->flags & RING_CONTINUES ? journal_kept(job->client->journal, handle) : NULL;
    uint64_t total[PARTIAL_WORDS_MAX] = {0};
    struct error error;

    if (kept)
        memcpy(total, kept, pipeline->partial_words * sizeof *total);
    pipeline_last_kind(pipeline)->merge(total, partial);
    if (job->out.size && !job_output(job)->region->is_slab) {
        memcpy(ref_address(job_output(job)), total, job->out.size);
    } else if (job->out.size &&
               backend->calls->copy_now(backend, ref_address(job_output(job)),
                                        (const uint8_t *)total, job->out.size, &error)) {
        worker_check_device(job->client->worker);
        result_refuse(job, &error);
        return;
    }
    if (job_is_piece(job))
        journal_keep(job->client->journal, job->slot, handle, total,
                     job->flags & RING_MORE_FOLLOWS ? pipeline->partial_words : 0);
    succeed(job, total);
}

void result_commit(struct job *job, const uint64_t *partial, const struct error *error)
{
    struct client *client = job->client;

    if (client->stopped) {
        /* Nobody is left to tell. */
    } else if (error) {
        result_refuse(job, error);
    } else if (job->pipeline->pipeline.partial_words && (job->out.size || job_is_piece(job))) {
        finish_record(job, partial);
    } else {
        succeed(job, partial);
    }
    if (job->suspect)
        client->worker->scheduler.suspects[job->lane_class]--;
    if (job->pipeline->has_job) {
        state_settle(job->pipeline, !error && !client->stopped);
        job->pipeline->has_job = false;
        client->frame_count--;
    }
    client->job_count--;
    job_release(job, &client->worker->blocking);
}

/* The blocking calls, cubatch_run and cubatch_run_many. They send jobs in rounds. A round has as
 * many jobs as one staging region and the ring can hold. */
#include "client/lib/errors.h"
#include "client/lib/job.h"
#include "client/lib/launch.h"
#include "client/lib/pipeline_cache.h"
#include "client/lib/result.h"
#include "client/lib/staging.h"
#include "client/lib/wait.h"
#include "proto/bounds.h"
#include "proto/format.h"
#include "proto/util/clock.h"

#include <stdlib.h>
#include <string.h>

#define ROUND_BYTES (32 * MIB)
#define ROUND_JOBS SLOTS_OF_A_KIND
/* Jobs are sent as soon as this much is staged, so that the GPU works while the rest is copied. */
#define GROUP_BYTES MIB

struct planned_job {
    struct ring_job entry; /* It has no spans if the job failed before it reached the ring. */
    struct launch_plan launch;
};

struct round {
    cubatch *gpu;
    cubatch_pipeline *pipeline; /* If this is NULL, each job names its own pipeline. */
    const struct cubatch_job *jobs;
    struct cubatch_result *results;
    struct planned_job *plans;
    size_t count;
    uint64_t bytes; /* The round needs this much staging. */
    struct staging *staging;
    struct waiter waiter;
};

/* Counts the bytes that the job needs staged. It also checks that memory for overlap, which the
 * daemon cannot do because it sees only the copies. */
static enum status measure(const struct cubatch_job *job, const struct ring_job *entry,
                           uint64_t *bytes, struct error *error)
{
    const struct ring_span *output = entry->output_spans ? &entry->spans[entry->input_spans] : NULL;

    *bytes = 0;
    for (unsigned i = 0; i < ring_job_spans(entry); i++) {
        if (!span_is_outside(&entry->spans[i]))
            continue;
        if (entry->spans[i].size > SPAN_BYTES_MAX)
            return failure(error, STATUS_BAD_RANGE, "a size in the job is larger than any memory");
        *bytes += round_up(entry->spans[i].size, STAGING_ALIGNMENT);
    }
    for (unsigned i = 0; output && span_is_outside(output) && i < ring_job_spans(entry); i++)
        if (!span_is_output(entry, i) && span_is_outside(&entry->spans[i]) &&
            ranges_overlap((uintptr_t)job->output.data, job->output.size,
                           (uintptr_t)job_span_data(job, entry, i), entry->spans[i].size))
            return failure(error, STATUS_OVERLAP,
                           "the output overlaps the input: give it memory of its own");
    return STATUS_OK;
}

/* Fails a job that the daemon will never see. */
static void fail_locally(const struct cubatch_job *job, struct cubatch_result *result,
                         const struct error *error)
{
    if ((job->flags & RING_PIECE_FLAGS) && job->pipeline && job->pipeline->makes_record)
        atomic_store(&job->pipeline->lost_piece, true);
    result_fail(result, job->tag, error);
}

static void fail_job(struct round *round, size_t index, const struct error *error)
{
    round->plans[index].entry.input_spans = 0;
    fail_locally(&round->jobs[index], &round->results[index], error);
}

/* Encodes as many jobs as fit one round, up to `most`. */
static void plan(struct round *round, size_t most)
{
    struct error error;

    pthread_mutex_lock(&round->gpu->lock);
    for (round->count = 0, round->bytes = 0; round->count < most; round->count++) {
        const struct cubatch_job *job = &round->jobs[round->count];
        struct ring_job *entry = &round->plans[round->count].entry;
        struct launch_plan *launch = &round->plans[round->count].launch;
        uint64_t bytes = 0;

        if (job_encode(round->gpu, round->pipeline ? round->pipeline : job->pipeline, job, entry,
                       &error) ||
            measure(job, entry, &bytes, &error) ||
            (job->launch && launch_check(round->gpu, job->launch, launch, &error))) {
            fail_job(round, round->count, &error);
            continue;
        }
        bytes += job->launch ? launch->bytes : 0;
        if (round->count && round->bytes + bytes > ROUND_BYTES)
            break;
        round->bytes += bytes;
    }
    pthread_mutex_unlock(&round->gpu->lock);
}

/* Copies the job's inputs to the staging region at `offset`, and returns the offset for the next
 * job. */
static uint64_t stage(const struct round *round, size_t index, uint64_t offset)
{
    struct ring_job *entry = &round->plans[index].entry;
    struct launch_plan *launch = &round->plans[index].launch;

    if (round->jobs[index].launch) {
        launch->staging = &round->staging->region;
        launch->offset = offset;
        launch_copy(round->jobs[index].launch, launch, false);
        return offset + launch->bytes;
    }
    for (unsigned i = 0; i < ring_job_spans(entry); i++) {
        struct ring_span *span = &entry->spans[i];

        if (!span_is_outside(span))
            continue;
        if (!span_is_output(entry, i))
            memcpy(round->staging->region.data + offset,
                   job_span_data(&round->jobs[index], entry, i), span->size);
        span->region = round->staging->region.handle;
        span->offset = offset;
        offset += round_up(span->size, STAGING_ALIGNMENT);
    }
    return offset;
}

static void send_group(struct round *round, size_t first, size_t end)
{
    cubatch *gpu = round->gpu;
    struct error error;

    pthread_mutex_lock(&gpu->lock);
    round->waiter.want = WANT_BLOCKING_SLOT;
    for (size_t i = first; i < end; i++) {
        if (!round->plans[i].entry.input_spans)
            continue;
        if (queue_is_full(&gpu->queue, JOB_BLOCKING))
            connection_publish(gpu);
        while (!gpu->ended && queue_is_full(&gpu->queue, JOB_BLOCKING))
            wait_once(gpu, &round->waiter, NEVER_NS);
        if (gpu->ended) {
            (void)error_disconnected(&error);
            fail_job(round, i, &error);
            continue;
        }
        if (round->jobs[i].launch)
            launch_write(gpu, round->jobs[i].launch, &round->plans[i].launch,
                         &round->plans[i].entry);
        round->waiter.unfinished++;
        queue_push(&gpu->queue, &round->plans[i].entry,
                   (struct slot){.tag = round->jobs[i].tag,
                                 .call = &round->waiter,
                                 .result = &round->results[i]});
    }
    connection_publish(gpu);
    round->waiter.want = WANT_OWN_JOBS;
    while (end == round->count && round->waiter.unfinished)
        wait_once(gpu, &round->waiter, NEVER_NS);
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
}

/* Copies the output from staging row by row, so that the program's padding is not changed. */
static void copy_output(const struct round *round, size_t index)
{
    const struct ring_job *entry = &round->plans[index].entry;
    const struct cubatch_shape *made = &round->results[index].shape;
    uint8_t *out = round->jobs[index].output.data;

    if (!round->results[index].status && round->jobs[index].launch)
        launch_copy(round->jobs[index].launch, &round->plans[index].launch, true);
    if (round->results[index].status || !entry->output_spans)
        return;
    const struct ring_span *span = &entry->spans[entry->input_spans];
    if (!out || span->region != round->staging->region.handle)
        return;

    struct plane plane = {made->size, 1};
    if (span->pitch && made->format < FORMAT_COUNT) {
        const struct shape shape = {.size = made->size,
                                    .width = made->width,
                                    .height = made->height,
                                    .format = (uint8_t)made->format,
                                    .channels = (uint8_t)made->channels};

        plane = shape_plane(&shape, 0);
    }
    for (uint64_t row = 0; row < plane.rows && plane_extent(plane, span->pitch) <= span->size;
         row++)
        memcpy(out + row * span->pitch,
               round->staging->region.data + span->offset + row * span->pitch, plane.row_bytes);
}

static void run_round(struct round *round)
{
    struct error error;
    uint64_t offset = 0;
    uint64_t sent_offset = 0;
    size_t sent = 0;

    round->staging = NULL;
    if (round->bytes && staging_borrow(round->gpu, round->bytes, &round->staging, &error)) {
        for (size_t i = 0; i < round->count; i++)
            if (round->plans[i].entry.input_spans)
                fail_job(round, i, &error);
        return;
    }
    for (size_t i = 0; i < round->count; i++) {
        if (round->staging && round->plans[i].entry.input_spans)
            offset = stage(round, i, offset);
        if (offset - sent_offset >= GROUP_BYTES || i + 1 == round->count) {
            send_group(round, sent, i + 1);
            sent = i + 1;
            sent_offset = offset;
        }
    }
    if (!round->staging)
        return;
    for (size_t i = 0; i < round->count; i++)
        copy_output(round, i);
    staging_return(round->gpu, round->staging);
}

static enum status run_all(cubatch *gpu, const char *text, const struct cubatch_job *jobs,
                           size_t count, struct cubatch_result *results, struct error *error)
{
    cubatch_pipeline *pipeline = NULL;
    struct planned_job only;

    /* All threads share a text's pipeline, so another thread's piece would be added to this
     * thread's item. */
    for (size_t i = 0; text && i < count; i++)
        if (jobs[i].flags & RING_PIECE_FLAGS)
            return failure(error, STATUS_BAD_REQUEST,
                           "pieces need a pipeline from cubatch_pipeline_open, not a text");
    if (connection_check(gpu, true, error) ||
        (text && pipeline_cache_borrow(gpu, text, &pipeline, error)))
        return error_status(error);

    struct round round = {.gpu = gpu, .pipeline = pipeline};
    round.plans = count > 1 ? malloc(min_u64(count, ROUND_JOBS) * sizeof only) : &only;
    enum status status = round.plans ? STATUS_OK : failure_memory(error);

    waiter_init(&round.waiter, WANT_OWN_JOBS);
    for (size_t done = 0; done < count && !status; done += round.count) {
        round.jobs = jobs + done;
        round.results = results + done;
        plan(&round, min_u64(count - done, ROUND_JOBS));
        run_round(&round);
    }
    if (round.plans != &only)
        free(round.plans);
    if (pipeline)
        pipeline_cache_return(pipeline);
    return status;
}

int cubatch_run_many(cubatch *gpu, const char *pipeline, const struct cubatch_job *jobs,
                     size_t count, struct cubatch_result *results)
{
    struct error *error = last_error();

    if (count && (!jobs || !results))
        return failure(error, STATUS_BAD_REQUEST, "an argument is NULL");
    if (run_all(gpu, pipeline, jobs, count, results, error)) {
        for (size_t i = 0; i < count; i++)
            fail_locally(&jobs[i], &results[i], error);
        return error_status(error);
    }
    for (size_t i = 0; i < count; i++) {
        const enum status status = (enum status)results[i].status;

        if (status && count > 1)
            return failure(error, status, "job %zu: %s", i, results[i].message);
        if (status)
            return failure(error, status, "%s", results[i].message);
    }
    return STATUS_OK;
}

int cubatch_run(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                struct cubatch_result *result)
{
    struct cubatch_result unwanted = {0};

    return cubatch_run_many(gpu, pipeline, job, 1, result ? result : &unwanted);
}

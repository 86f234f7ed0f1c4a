/* The blocking calls, cubatch_run and cubatch_run_many. They send jobs in rounds. A round has as
 * many jobs as one staging region and the ring can hold. */
#include "client/lib/errors.h"
#include "client/lib/job.h"
#include "client/lib/pipeline_cache.h"
#include "client/lib/result.h"
#include "client/lib/staged_job.h"
#include "client/lib/staging.h"
#include "client/lib/wait.h"
#include "proto/bounds.h"
#include "proto/util/clock.h"

#include <stdlib.h>

#define ROUND_BYTES (32 * MIB)
#define ROUND_JOBS SLOTS_OF_A_KIND
/* Jobs are sent as soon as this much is staged, so that the GPU works while the rest is copied. */
#define GROUP_BYTES MIB

struct round {
    cubatch *gpu;
    cubatch_pipeline *pipeline; /* If this is NULL, each job names its own pipeline. */
    const struct cubatch_job *jobs;
    struct cubatch_result *results;
    struct staged_job *plans; /* An entry has no spans if its job failed before the ring. */
    size_t count;
    uint64_t bytes; /* The round needs this much staging. */
    struct staging *staging;
    struct waiter waiter;
};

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

static cubatch_pipeline *pipeline_of(const struct round *round, size_t index)
{
    return round->pipeline ? round->pipeline : round->jobs[index].pipeline;
}

/* Encodes as many jobs as fit one round, up to `most`. */
static void plan(struct round *round, size_t most)
{
    struct error error;

    pthread_mutex_lock(&round->gpu->lock);
    for (round->count = 0, round->bytes = 0; round->count < most; round->count++) {
        struct staged_job *staged = &round->plans[round->count];
        uint64_t bytes = 0;

        if (staged_job_plan(round->gpu, pipeline_of(round, round->count),
                            &round->jobs[round->count], staged, &bytes, &error)) {
            fail_job(round, round->count, &error);
            continue;
        }
        if (round->count && round->bytes + bytes > ROUND_BYTES) {
            staged_job_clear(staged);
            break;
        }
        round->bytes += bytes;
    }
    pthread_mutex_unlock(&round->gpu->lock);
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
                                 .result = &round->results[i],
                                 .gives_record = job_gives_record(pipeline_of(round, i),
                                                                  &round->plans[i].entry)});
    }
    connection_publish(gpu);
    round->waiter.want = WANT_OWN_JOBS;
    while (end == round->count && round->waiter.unfinished)
        wait_once(gpu, &round->waiter, NEVER_NS);
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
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
            offset = staged_job_copy_in(&round->jobs[i], &round->plans[i], &round->staging->region,
                                        offset);
        if (offset - sent_offset >= GROUP_BYTES || i + 1 == round->count) {
            send_group(round, sent, i + 1);
            sent = i + 1;
            sent_offset = offset;
        }
    }
    if (!round->staging)
        return;
    for (size_t i = 0; i < round->count; i++)
        if (!round->results[i].status)
            staged_job_copy_out(&round->jobs[i], &round->plans[i], &round->staging->region,
                                &round->results[i]);
    staging_return(round->gpu, round->staging);
}

static enum status run_all(cubatch *gpu, const char *text, const struct cubatch_job *jobs,
                           size_t count, struct cubatch_result *results, struct error *error)
{
    cubatch_pipeline *pipeline = NULL;
    struct staged_job only;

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
        for (size_t i = 0; i < round.count; i++)
            staged_job_clear(&round.plans[i]);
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

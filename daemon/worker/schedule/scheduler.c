#include "daemon/worker/schedule/scheduler.h"

#include "daemon/log.h"
#include "daemon/worker/run/launch.h"
#include "daemon/worker/run/results.h"
#include "daemon/worker/schedule/fill.h"
#include "daemon/worker/schedule/time_limits.h"
#include "proto/util/clock.h"

#include <stdlib.h>

enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, struct helper *helper,
                            const struct memory_limits *limits, struct error *error)
{
    scheduler->backend = backend;
    scheduler->counters = counters;
    for (int weight = 0; weight < WEIGHT_COUNT; weight++) {
        const unsigned counts[] = {backend->light_lanes, backend->heavy_lanes, backend->user_lanes};

        scheduler->paces[weight] =
            (struct pace){.backend = backend, .is_strict = scheduler->shares_are_strict};
        for (unsigned i = 0; i < counts[weight]; i++, scheduler->lane_count++) {
            struct lane *lane = &scheduler->lanes[scheduler->lane_count];

            lane->weight = (enum weight)weight;
            if (batch_create(&lane->batch, backend, error))
                return error_status(error);
        }
    }
    return memory_start(&scheduler->memory, backend, counters, helper, limits, error);
}

void scheduler_stop(struct scheduler *scheduler)
{
    struct error error;

    memory_trim(&scheduler->memory);
    assert(scheduler->memory.arena_bytes == 0 && scheduler->memory.slab_bytes == 0);
    for (int weight = 0; weight < WEIGHT_COUNT; weight++)
        queue_clear(&scheduler->queues[weight]);
    while (scheduler->lane_count)
        if (batch_destroy(&scheduler->lanes[--scheduler->lane_count].batch, scheduler->backend,
                          &error))
            log_line("%s", error.message);
}

/* Out of line, so that a light job does not pay for its registers. */
__attribute__((noinline)) static enum status
check_job(struct scheduler *scheduler, const struct job *job, uint64_t now_ns, struct error *error)
{
    struct program *const *programs = job->pipeline->programs;
    bool staged = false;

    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX && programs[i]; i++)
        if (program_check(programs[i], now_ns, error))
            return error_status(error);
    if (job->launch && launch_check_shape(job, error))
        return error_status(error);
    if (!job->uses_device)
        return STATUS_OK;
    if (memory_check_size(&scheduler->memory, "job", memory_needed(job), error))
        return error_status(error);
    for (unsigned i = 0; i < job->place_count; i++)
        staged |= !job_places(job)[i].region->is_slab && !job_places(job)[i].region->device;
    counter_add(&scheduler->counters->jobs_staged, staged);
    return STATUS_OK;
}

enum status scheduler_reserve(struct scheduler *scheduler, uint32_t clients, struct error *error)
{
    for (int weight = 0; weight < WEIGHT_COUNT; weight++)
        if (queue_reserve(&scheduler->queues[weight], clients, error))
            return error_status(error);
    return STATUS_OK;
}

static void discount_resident(struct job *job, unsigned shift)
{
    const uint64_t bytes = (job->planes && job->places[0].region->is_slab ? job->in.size : 0) +
                           (job->out.size && job_output(job)->region->is_slab ? job->out.size : 0);

    job->discount = bytes - (bytes >> shift);
}

enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error)
{
    struct queue_line *line = &job->client->lines[job->weight];

    if (job->weight != WEIGHT_LIGHT && check_job(scheduler, job, now_ns, error))
        return error_status(error);
    if (job->weight == WEIGHT_HEAVY)
        discount_resident(
            job, job->pipeline->pipeline.is_costly ? 0 : scheduler->backend->resident_shift);
    job->queued_ns = now_ns;
    if (job->suspect)
        scheduler->suspects[job->weight]++;
    pace_release(&scheduler->paces[job->weight], line);
    queue_push(&scheduler->queues[job->weight], line, job);
    return STATUS_OK;
}

static void finish_if_whole(struct job *job)
{
    struct split *split = job->split;

    if (split->queued || split->finished != split->started)
        return;
    result_commit(job, split->partial, split->error.status ? &split->error : NULL);
    free(split);
}

void scheduler_abandon(struct job *job, const struct error *error)
{
    account_stop_waiting(job->client->account, job);
    if (job->weight == WEIGHT_LIGHT || !job->split) {
        result_commit(job, NULL, error);
        return;
    }
    job->split->error = *error;
    job->split->queued = false;
    finish_if_whole(job);
}

static void start_batch(struct scheduler *scheduler, unsigned index, uint64_t now_ns)
{
    struct counters *counters = scheduler->counters;
    struct lane *lane = &scheduler->lanes[index];
    struct batch *batch = &lane->batch;
    uint64_t launches = 0;

    watch_begin(scheduler, index, now_ns);
    /* Even a batch that fails goes through poll, which tells a lost device from a failed call. */
    lane->error.status =
        batch_enqueue(batch, scheduler->backend, index, scheduler->memory.arenas[index].base,
                      &launches, &lane->error);
    scheduler->backend->calls->flush(scheduler->backend, index);
    lane->started_ns = now_ns;
    lane->busy = true;
    scheduler->busy[lane->weight]++;
    scheduler->in_place |= job_is_in_place(batch->jobs[0]);
    if (lane->error.status)
        return;
    counter_add(&counters->batches_launched, 1);
    counter_add(&counters->jobs_queued_us,
                (now_ns * batch->job_count - batch->queued_ns) / NS_PER_US);
    /* The next piece waits from now. */
    if (batch->jobs[0] == &lane->piece)
        lane->whole->queued_ns = now_ns;
    counter_add(&counters->batches_shared, batch->shared);
    counter_add(&counters->batches_jobs, batch->job_count);
    counter_add(&counters->batches_kernels, launches);
    counter_raise(&counters->batches_largest, batch->job_count);
}

static bool suspects_a_step(const struct scheduler *scheduler)
{
    return scheduler->suspects[WEIGHT_LIGHT] || scheduler->suspects[WEIGHT_HEAVY];
}

/* How many jobs a batch of that weight may start with now. */
static uint32_t jobs_allowed(const struct scheduler *scheduler, enum weight weight)
{
    if (weight == WEIGHT_USER && !helper_allows_kernels(scheduler->memory.helper))
        return 0;
    if (suspects_a_step(scheduler))
        return !scheduler_is_busy(scheduler);
    if (weight == WEIGHT_USER && (scheduler->suspects[WEIGHT_USER] || scheduler->in_place))
        return !scheduler->busy[WEIGHT_USER];
    return BATCH_JOBS_MAX;
}

/* Returns whether a batch started. */
static bool dispatch_weight(struct scheduler *scheduler, enum weight weight, struct pass *pass)
{
    struct queue *queue = &scheduler->queues[weight];
    bool started = false;

    for (unsigned i = 0; i < scheduler->lane_count && !queue_is_empty(queue); i++) {
        struct lane *lane = &scheduler->lanes[i];

        if (lane->weight != weight || lane->busy)
            continue;
        batch_reset(&lane->batch, jobs_allowed(scheduler, weight));
        if (lane->batch.jobs_max && weight == WEIGHT_LIGHT)
            fill_light(scheduler, &lane->batch, pass->now_ns);
        else if (lane->batch.jobs_max)
            fill_planned(scheduler, i, pass);
        /* What holds for one lane holds for the rest. */
        if (lane->batch.job_count == 0)
            break;
        start_batch(scheduler, i, pass->now_ns);
        started = pass->progress = true;
    }
    return started;
}

bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns)
{
    const bool one_at_a_time = suspects_a_step(scheduler);
    const unsigned first = scheduler->first;
    struct pass pass = {.now_ns = now_ns};

    if (!one_at_a_time)
        scheduler->first = WEIGHT_LIGHT;
    for (unsigned i = 0; i < WEIGHT_COUNT; i++) {
        const enum weight weight = (enum weight)((first + i) % WEIGHT_COUNT);
        const bool was_promised = pass.memory_is_promised;

        if (dispatch_weight(scheduler, weight, &pass) && one_at_a_time)
            scheduler->first = (enum weight)((weight + 1) % WEIGHT_COUNT);
        else if (pass.memory_is_promised && !was_promised && !one_at_a_time)
            scheduler->first = weight;
    }
    return pass.progress;
}

static void finish_piece(struct lane *lane)
{
    const struct pipeline *pipeline = &lane->whole->pipeline->pipeline;
    struct split *split = lane->whole->split;

    if (lane->error.status)
        split->error = lane->error;
    else if (pipeline->partial_words)
        pipeline_last_kind(pipeline)->merge(split->partial,
                                            batch_partial(&lane->batch, &lane->piece));
    split->finished += lane->piece.in.size;
    finish_if_whole(lane->whole);
}

static void finish_batch(struct scheduler *scheduler, unsigned index, uint64_t now_ns)
{
    struct lane *lane = &scheduler->lanes[index];
    const struct batch *batch = &lane->batch;
    const struct error *error = lane->error.status ? &lane->error : NULL;
    struct pace *pace = &scheduler->paces[lane->weight];

    counter_add(&scheduler->counters->jobs_running_us,
                (now_ns - lane->started_ns) * batch->job_count / NS_PER_US);
    for (uint32_t i = 0; i < batch->job_count; i++) {
        struct job *job = batch->jobs[i];

        if (job->uses_device)
            memory_unclaim(job->client->account, job);
        if (pace_heeds(pace, job))
            pace_finished(pace, &job->client->lines[lane->weight], now_ns);
        if (job == &lane->piece)
            finish_piece(lane);
        else
            result_commit(job, batch_partial(batch, job), error);
    }
    watch_end(scheduler, index);
    lane->busy = scheduler->memory.arenas[index].busy = false;
    scheduler->busy[lane->weight]--;
    scheduler->in_place &= lane->weight != WEIGHT_USER;
}

enum status scheduler_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                              struct error *error)
{
    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        const struct lane *lane = &scheduler->lanes[i];
        bool done = false;

        /* Pieces are merged in order, so one that overtakes another keeps its lane a moment. */
        if (!lane->busy || (lane->batch.jobs[0] == &lane->piece &&
                            lane->whole->split->finished != lane->piece_offset))
            continue;
        if (scheduler->backend->calls->poll(scheduler->backend, i, &done, error) ||
            (!done && watch_check(scheduler, i, now_ns, error)))
            return error_status(error);
        if (done)
            finish_batch(scheduler, i, now_ns);
        *progress |= done;
    }
    return STATUS_OK;
}

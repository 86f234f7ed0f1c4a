#include "daemon/worker/schedule/scheduler.h"

#include "daemon/log.h"
#include "daemon/worker/run/launch.h"
#include "daemon/worker/run/results.h"
#include "daemon/worker/schedule/fill.h"
#include "daemon/worker/schedule/time_limits.h"
#include "proto/util/clock.h"

#include <stdlib.h>

enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, struct blocking_thread *blocking,
                            const struct memory_limits *limits, struct error *error)
{
    scheduler->backend = backend;
    scheduler->counters = counters;
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        const unsigned counts[] = {backend->light_lanes, backend->heavy_lanes, backend->user_lanes};

        scheduler->paces[lane_class] =
            (struct pace){.backend = backend, .is_strict = scheduler->shares_are_strict};
        for (unsigned i = 0; i < counts[lane_class]; i++, scheduler->lane_count++) {
            struct lane *lane = &scheduler->lanes[scheduler->lane_count];

            lane->lane_class = (enum lane_class)lane_class;
            if (batch_create(&lane->batch, backend, error))
                return error_status(error);
        }
    }
    return memory_start(&scheduler->memory, backend, counters, blocking, limits, error);
}

void scheduler_stop(struct scheduler *scheduler)
{
    struct error error;

    memory_trim(&scheduler->memory);
    assert(scheduler->memory.arena_bytes == 0 && scheduler->memory.slab_bytes == 0);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        queue_clear(&scheduler->queues[lane_class]);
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
    for (unsigned i = 0; i < job->ref_count; i++)
        staged |= !job_refs(job)[i].region->is_slab && !job_refs(job)[i].region->device;
    counter_add(&scheduler->counters->jobs_staged, staged);
    return STATUS_OK;
}

enum status scheduler_reserve(struct scheduler *scheduler, uint32_t clients, struct error *error)
{
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        if (queue_reserve(&scheduler->queues[lane_class], clients, error))
            return error_status(error);
    return STATUS_OK;
}

static void discount_resident(struct job *job, unsigned shift)
{
    const uint64_t bytes = (job->planes && job->refs[0].region->is_slab ? job->in.size : 0) +
                           (job->out.size && job_output(job)->region->is_slab ? job->out.size : 0);

    job->discount = bytes - (bytes >> shift);
}

enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error)
{
    struct client_queue *line = &job->client->lines[job->lane_class];

    if (job->lane_class != LANE_LIGHT && check_job(scheduler, job, now_ns, error))
        return error_status(error);
    if (job->lane_class == LANE_HEAVY)
        discount_resident(
            job, job->pipeline->pipeline.is_costly ? 0 : scheduler->backend->resident_shift);
    job->queued_ns = now_ns;
    if (job->suspect)
        scheduler->suspects[job->lane_class]++;
    pace_release(&scheduler->paces[job->lane_class], line);
    queue_push(&scheduler->queues[job->lane_class], line, job);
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
    if (job->lane_class == LANE_LIGHT || !job->split) {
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

    if (batch->jobs[0] == &lane->piece) {
        struct job *job = lane->whole;

        job->started = true;
        journal_set_marks(job->client->journal, job->slot,
                          journal_marks(job->client->journal, job->slot) | JOURNAL_STARTED);
    }
    time_limits_begin(scheduler, index, now_ns);
    /* Even a batch that fails goes through poll, which tells a lost device from a failed call. */
    lane->error.status =
        batch_enqueue(batch, scheduler->backend, index, scheduler->memory.arenas[index].base,
                      &launches, &lane->error);
    scheduler->backend->calls->flush(scheduler->backend, index);
    lane->started_ns = now_ns;
    lane->busy = true;
    scheduler->busy[lane->lane_class]++;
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
    return scheduler->suspects[LANE_LIGHT] || scheduler->suspects[LANE_HEAVY];
}

/* How many jobs a batch of that weight may start with now. */
static uint32_t jobs_allowed(const struct scheduler *scheduler, enum lane_class lane_class)
{
    if (lane_class == LANE_USER && !blocking_thread_allows_kernels(scheduler->memory.blocking))
        return 0;
    if (suspects_a_step(scheduler))
        return !scheduler_is_busy(scheduler);
    if (lane_class == LANE_USER && (scheduler->suspects[LANE_USER] || scheduler->in_place))
        return !scheduler->busy[LANE_USER];
    return BATCH_JOBS_MAX;
}

/* Returns whether a batch started. */
static bool dispatch_class(struct scheduler *scheduler, enum lane_class lane_class,
                           struct pass *pass)
{
    struct queue *queue = &scheduler->queues[lane_class];
    bool started = false;

    for (unsigned i = 0; i < scheduler->lane_count && !queue_is_empty(queue); i++) {
        struct lane *lane = &scheduler->lanes[i];

        if (lane->lane_class != lane_class || lane->busy)
            continue;
        batch_reset(&lane->batch, jobs_allowed(scheduler, lane_class));
        if (lane->batch.jobs_max && lane_class == LANE_LIGHT)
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
        scheduler->first = LANE_LIGHT;
    for (unsigned i = 0; i < LANE_CLASSES; i++) {
        const enum lane_class lane_class = (enum lane_class)((first + i) % LANE_CLASSES);
        const bool was_promised = pass.memory_is_promised;

        if (dispatch_class(scheduler, lane_class, &pass) && one_at_a_time)
            scheduler->first = (enum lane_class)((lane_class + 1) % LANE_CLASSES);
        else if (pass.memory_is_promised && !was_promised && !one_at_a_time)
            scheduler->first = lane_class;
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
    struct pace *pace = &scheduler->paces[lane->lane_class];

    counter_add(&scheduler->counters->jobs_running_us,
                (now_ns - lane->started_ns) * batch->job_count / NS_PER_US);
    for (uint32_t i = 0; i < batch->job_count; i++) {
        struct job *job = batch->jobs[i];

        if (job->uses_device)
            memory_unclaim(job->client->account, job);
        if (pace_heeds(pace, job))
            pace_finished(pace, &job->client->lines[lane->lane_class], now_ns);
        if (job == &lane->piece)
            finish_piece(lane);
        else
            result_commit(job, batch_partial(batch, job), error);
    }
    time_limits_end(scheduler, index);
    lane->busy = scheduler->memory.arenas[index].busy = false;
    scheduler->busy[lane->lane_class]--;
    scheduler->in_place &= lane->lane_class != LANE_USER;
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
            (!done && time_limits_check(scheduler, i, now_ns, error)))
            return error_status(error);
        if (done)
            finish_batch(scheduler, i, now_ns);
        *progress |= done;
    }
    return STATUS_OK;
}

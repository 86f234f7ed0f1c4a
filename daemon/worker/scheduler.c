#include "daemon/worker/scheduler.h"

#include "daemon/log.h"
#include "daemon/worker/client.h"
#include "proto/clock.h"

#include <inttypes.h>
#include <stdlib.h>

/* About 20 microseconds of the link. Longer batches travel as one convoy, and the worker and the
 * GPU then wait for each other in turn. */
#define LIGHT_BATCH_BYTES MIB
/* Scratch for each byte that a batch may move. It keeps a batch short when memory is plenty. */
#define SCRATCH_FACTOR 32U

enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, struct helper *helper,
                            const struct memory_limits *limits, struct error *error)
{
    scheduler->backend = backend;
    scheduler->counters = counters;
    for (int weight = 0; weight < WEIGHT_COUNT; weight++)
        list_init(&scheduler->queues[weight].lines);
    for (; scheduler->lane_count < backend->light_lanes + backend->heavy_lanes;
         scheduler->lane_count++) {
        struct lane *lane = &scheduler->lanes[scheduler->lane_count];

        lane->weight = scheduler->lane_count < backend->light_lanes ? WEIGHT_LIGHT : WEIGHT_HEAVY;
        if (batch_create(&lane->batch, backend, error))
            return error_status(error);
    }
    return memory_start(&scheduler->memory, backend, counters, helper, limits, error);
}

void scheduler_stop(struct scheduler *scheduler)
{
    struct error error;

    memory_trim(&scheduler->memory);
    assert(scheduler->memory.arena_bytes == 0 && scheduler->memory.slab_bytes == 0);
    while (scheduler->lane_count)
        if (batch_destroy(&scheduler->lanes[--scheduler->lane_count].batch, scheduler->backend,
                          &error))
            log_line("%s", error.message);
}

enum status scheduler_admit(struct scheduler *scheduler, struct job *job, struct error *error)
{
    if (job->weight == WEIGHT_HEAVY) {
        bool staged = false;

        if (memory_check_size(&scheduler->memory, "job", memory_needed(job), error))
            return error_status(error);
        for (unsigned i = 0; i < job->place_count; i++)
            staged |= !job->places[i].region->is_slab && !job->places[i].region->device;
        counter_add(&scheduler->counters->jobs_staged, staged);
    }
    queue_push(&scheduler->queues[job->weight], &job->client->lines[job->weight], job);
    return STATUS_OK;
}

static void finish_if_whole(struct job *job)
{
    struct split *split = job->split;

    if (split->queued || split->finished != split->started)
        return;
    client_finish(job, split->partial, split->error.status ? &split->error : NULL);
    free(split);
}

static void stop_waiting(struct job *job)
{
    struct account *account = job->client->account;

    account->first = account->first == job ? NULL : account->first;
}

void scheduler_abandon(struct job *job, const struct error *error)
{
    stop_waiting(job);
    if (job->weight == WEIGHT_LIGHT || !job->split) {
        client_finish(job, NULL, error);
        return;
    }
    job->split->error = *error;
    job->split->queued = false;
    finish_if_whole(job);
}

static void fill_light(struct queue *queue, struct batch *batch)
{
    for (struct job *job;
         (job = queue_peek(queue)) && batch_has_room(batch, job, LIGHT_BATCH_BYTES);) {
        queue_pop(queue);
        batch_add(batch, job);
    }
}

/* Sends a job that cannot run to the back, or fails it if that has gone on too long. */
static bool pass_over(struct scheduler *scheduler, struct job *job, uint64_t now_ns)
{
    const struct memory *memory = &scheduler->memory;
    struct queue *queue = &scheduler->queues[WEIGHT_HEAVY];
    const uint64_t needed = memory_needed(job);
    struct error error;

    job->waiting_ns = job->waiting_ns ? job->waiting_ns : now_ns;
    /* A wait for the user's own jobs ends by itself. */
    if (now_ns - job->waiting_ns <= memory->limits.wait_ns ||
        (job->client->account->first && now_ns >= memory->retry_ns &&
         needed <= memory_budget(memory))) {
        queue_rotate(queue);
        return false;
    }
    (void)failure(&error, STATUS_NO_MEMORY,
                  "the job needs %" PRIu64 " bytes of device memory, and after %" PRIu64
                  " ms there are %" PRIu64 "%s%s",
                  needed, memory->limits.wait_ns / NS_PER_MS, memory_budget(memory),
                  now_ns < memory->retry_ns ? ": " : "",
                  now_ns < memory->retry_ns ? memory->last_failure : "");
    queue_pop(queue);
    scheduler_abandon(job, &error);
    return true;
}

/* Leaves a job that can start at the head of the heavy queue, or returns NULL. */
static struct job *find_ready(struct scheduler *scheduler, uint64_t now_ns, bool *progress)
{
    struct queue *queue = &scheduler->queues[WEIGHT_HEAVY];
    const struct job *first_passed = NULL;

    for (struct job *job; (job = queue_peek(queue)) && job != first_passed;) {
        const enum verdict verdict =
            memory_prepare(&scheduler->memory, job->client->account, job, now_ns);

        if (verdict != VERDICT_STUCK)
            return verdict == VERDICT_READY ? job : NULL;
        if (pass_over(scheduler, job, now_ns))
            *progress = true;
        else if (!first_passed)
            first_passed = job;
    }
    return NULL;
}

static uint64_t scratch_room(const struct scheduler *scheduler, const struct account *account,
                             const struct job *first)
{
    const uint64_t room = min_u64(memory_batch_room(&scheduler->memory, 0),
                                  SCRATCH_FACTOR * scheduler->backend->batch_bytes);

    return max_u64(job_least_bytes(first),
                   min_u64(room, memory_quota_left(&scheduler->memory, account)));
}

/* Returns the size of the job's next piece, or 0 if it goes whole. */
static uint64_t choose_piece(const struct scheduler *scheduler, const struct job *job,
                             uint64_t room)
{
    if (!job->piece_factor)
        return 0;
    const uint64_t most = min_u64(room / job->piece_factor / DEVICE_ALIGNMENT * DEVICE_ALIGNMENT,
                                  scheduler->backend->batch_bytes);

    if (job->split)
        return min_u64(most, job->in.size - job->split->started);
    return job->in.size > most ? most : 0;
}

static void add_claimed(struct scheduler *scheduler, struct batch *batch, struct job *job)
{
    memory_claim(&scheduler->memory, job->client->account, job);
    batch_add(batch, job);
}

/* Returns false if the job has failed instead. */
static bool add_piece(struct scheduler *scheduler, struct lane *lane, struct job *job,
                      uint64_t size)
{
    struct queue *queue = &scheduler->queues[WEIGHT_HEAVY];
    struct error error;

    if (!job->split) {
        job->split = calloc(1, sizeof *job->split +
                                   job->pipeline->pipeline.partial_words * sizeof(uint64_t));
        counter_add(&scheduler->counters->jobs_streamed, 1);
    }
    if (!job->split) {
        (void)failure_memory(&error);
        queue_pop(queue);
        scheduler_abandon(job, &error);
        return false;
    }
    lane->whole = job;
    lane->piece_offset = job->split->started;
    lane->piece = job_piece(job, lane->piece_offset, size);
    job->split->started += size;
    job->split->queued = job->split->started < job->in.size;
    if (job->split->queued)
        queue_rotate(queue);
    else
        queue_pop(queue);
    add_claimed(scheduler, &lane->batch, &lane->piece);
    return true;
}

/* `job` is first in the queue, and ready. Returns whether memory is what ended the batch. */
static bool fill_heavy(struct scheduler *scheduler, struct lane *lane, struct job *job)
{
    const uint64_t moved_max = scheduler->backend->batch_bytes;
    const uint64_t room = scratch_room(scheduler, job->client->account, job);
    const uint64_t piece = choose_piece(scheduler, job, room);
    struct queue *queue = &scheduler->queues[WEIGHT_HEAVY];
    struct batch *batch = &lane->batch;

    stop_waiting(job);
    if (piece && (!add_piece(scheduler, lane, job, piece) || job->split->queued))
        return piece < moved_max;
    while ((job = queue_peek(queue)) && batch_has_room(batch, job, moved_max) && !job->split) {
        const struct account *account = job->client->account;

        if (account->first || !memory_has_slabs(job))
            break;
        if (batch->scratch_bytes + job_scratch_bytes(job) > room ||
            job_scratch_bytes(job) > memory_quota_left(&scheduler->memory, account))
            return room < SCRATCH_FACTOR * moved_max;
        queue_pop(queue);
        add_claimed(scheduler, batch, job);
    }
    return false;
}

/* Puts a heavy batch's jobs back as they were, the first of them first in the queue. */
static void undo_batch(struct scheduler *scheduler, struct lane *lane)
{
    struct queue *queue = &scheduler->queues[WEIGHT_HEAVY];

    for (uint32_t i = lane->batch.job_count; i--;) {
        struct job *job = lane->batch.jobs[i];
        struct queue_line *line = &job->client->lines[WEIGHT_HEAVY];

        memory_unclaim(job->client->account, job);
        if (job == &lane->piece) {
            job = lane->whole;
            if (job->split->queued)
                queue_line_pop(line);
            job->split->started = lane->piece_offset;
            job->split->queued = true;
        }
        queue_push_front(queue, line, job);
    }
    batch_reset(&lane->batch);
}

/* Leaves the batch empty if no job can have its memory now. */
static void prepare_heavy(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                          bool *progress)
{
    struct lane *lane = &scheduler->lanes[index];
    struct batch *batch = &lane->batch;
    struct job *first = find_ready(scheduler, now_ns, progress);

    if (!first)
        return;
    const uint64_t least = job_least_bytes(first);
    const uint64_t needed = memory_needed(first);
    const bool cut = fill_heavy(scheduler, lane, first);

    *progress |= batch->job_count == 0;
    if (batch->job_count == 0)
        return;
    if (memory_take_arena(&scheduler->memory, index, batch->scratch_bytes,
                          batch->scratch_bytes / 2 < least ? needed : 0, now_ns)) {
        first->waiting_ns = 0;
        counter_add(&scheduler->counters->batches_cut, cut);
        return;
    }
    undo_batch(scheduler, lane);
    *progress |= pass_over(scheduler, first, now_ns);
}

static void start_batch(struct scheduler *scheduler, unsigned index)
{
    struct counters *counters = scheduler->counters;
    struct lane *lane = &scheduler->lanes[index];
    struct batch *batch = &lane->batch;
    uint64_t launches = 0;

    /* Even a batch that fails goes through poll, which tells a lost device from a failed call. */
    lane->error.status =
        batch_enqueue(batch, scheduler->backend, index, scheduler->memory.arenas[index].base,
                      &launches, &lane->error);
    scheduler->backend->calls->flush(scheduler->backend, index);
    lane->busy = true;
    if (lane->error.status)
        return;
    counter_add(&counters->batches_launched, 1);
    counter_add(&counters->batches_shared, batch->shared);
    counter_add(&counters->batches_jobs, batch->job_count);
    counter_add(&counters->batches_kernels, launches);
    counter_raise(&counters->batches_largest, batch->job_count);
}

bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns)
{
    bool progress = false;

    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        struct lane *lane = &scheduler->lanes[i];

        if (lane->busy || !queue_peek(&scheduler->queues[lane->weight]))
            continue;
        batch_reset(&lane->batch);
        if (lane->weight == WEIGHT_LIGHT) {
            fill_light(&scheduler->queues[WEIGHT_LIGHT], &lane->batch);
        } else {
            memory_refresh(&scheduler->memory, now_ns, false);
            prepare_heavy(scheduler, i, now_ns, &progress);
        }
        /* The heavy lanes come last, and what holds for one holds for the rest. */
        if (lane->batch.job_count == 0)
            break;
        start_batch(scheduler, i);
        progress = true;
    }
    return progress;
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

static void finish_batch(struct scheduler *scheduler, unsigned index)
{
    struct lane *lane = &scheduler->lanes[index];
    const struct batch *batch = &lane->batch;
    const struct error *error = lane->error.status ? &lane->error : NULL;

    for (uint32_t i = 0; i < batch->job_count; i++) {
        struct job *job = batch->jobs[i];

        if (lane->weight == WEIGHT_HEAVY)
            memory_unclaim(job->client->account, job);
        if (job == &lane->piece)
            finish_piece(lane);
        else
            client_finish(job, batch_partial(batch, job), error);
    }
    lane->busy = scheduler->memory.arenas[index].busy = false;
}

enum status scheduler_collect(struct scheduler *scheduler, bool *progress, struct error *error)
{
    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        const struct lane *lane = &scheduler->lanes[i];
        bool done = false;

        /* Pieces are merged in order, so one that overtakes another keeps its lane a moment. */
        if (!lane->busy || (lane->batch.jobs[0] == &lane->piece &&
                            lane->whole->split->finished != lane->piece_offset))
            continue;
        if (scheduler->backend->calls->poll(scheduler->backend, i, &done, error))
            return error_status(error);
        if (done)
            finish_batch(scheduler, i);
        *progress |= done;
    }
    return STATUS_OK;
}

bool scheduler_is_busy(const struct scheduler *scheduler)
{
    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (scheduler->lanes[i].busy)
            return true;
    return false;
}

struct capacity scheduler_capacity(const struct scheduler *scheduler, const struct account *account,
                                   const struct job *job)
{
    const struct memory *memory = &scheduler->memory;
    struct capacity capacity = {.item_bytes = job_scratch_bytes(job)};

    if (job_least_bytes(job) > min_u64(memory_budget(memory), memory->limits.user_device_bytes))
        return capacity;
    capacity.items = batch_capacity(
        job, job->weight == WEIGHT_LIGHT ? LIGHT_BATCH_BYTES : scheduler->backend->batch_bytes);
    if (capacity.item_bytes)
        capacity.items =
            min_u64(capacity.items,
                    max_u64(scratch_room(scheduler, account, job) / capacity.item_bytes, 1));
    return capacity;
}

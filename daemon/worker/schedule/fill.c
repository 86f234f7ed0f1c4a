#include "daemon/worker/schedule/fill.h"

#include "daemon/worker/run/state.h"
#include "proto/util/clock.h"

#include <inttypes.h>
#include <stdlib.h>

/* About 20 microseconds of the link. Longer batches travel as one convoy, and the worker and the
 * GPU then wait for each other in turn. */
#define LIGHT_BATCH_BYTES MIB

static uint64_t moved_max_for(const struct scheduler *scheduler, const struct job *job)
{
    return job->uses_device ? scheduler->backend->batch_bytes : LIGHT_BATCH_BYTES;
}

/* The job whose turn it is, or NULL if there is none or its turn must wait. */
static inline struct job *next_job(struct scheduler *scheduler, enum lane_class lane_class,
                                   uint64_t now_ns)
{
    struct queue *queue = &scheduler->queues[lane_class];

    return pace_must_wait(&scheduler->paces[lane_class], queue, now_ns) ? NULL : queue_peek(queue);
}

/* Takes that job out of its queue, to be run whole. */
static inline void take_job(struct scheduler *scheduler, struct job *job, uint64_t now_ns)
{
    struct queue *queue = &scheduler->queues[job->lane_class];
    const struct client_queue *line = queue->current;

    queue_charge(queue, job);
    queue_pop(queue);
    pace_started(&scheduler->paces[job->lane_class], queue, line, job, now_ns);
}

void fill_light(struct scheduler *scheduler, struct batch *batch, uint64_t now_ns)
{
    const struct queue *queue = &scheduler->queues[LANE_LIGHT];
    const uint32_t persistent_jobs = scheduler->backend->persistent_jobs;
    uint64_t moved_max = LIGHT_BATCH_BYTES;

    for (struct job *job; (job = next_job(scheduler, LANE_LIGHT, now_ns)) &&
                          batch_has_room(batch, job, moved_max);) {
        take_job(scheduler, job, now_ns);
        /* A client has more than a turn's worth, and others wait. With long batches in flight,
         * those with less would not be back in time for their next turns. */
        if (!queue->current && job->next && queue->count > 1)
            moved_max = LIGHT_BATCH_BYTES / 2;
        batch_add(batch, job);
        if (batch->job_count == persistent_jobs &&
            batch->op_counts[0][STEP_stats] == persistent_jobs)
            return;
    }
}

/* Sends a job that cannot run to the back, or fails it if that has gone on too long. */
static bool pass_over(struct scheduler *scheduler, struct job *job, uint64_t now_ns)
{
    const struct memory *memory = &scheduler->memory;
    struct queue *queue = &scheduler->queues[job->lane_class];
    const uint64_t needed = memory_needed(job);
    struct error error;

    job->waiting_ns = job->waiting_ns ? job->waiting_ns : now_ns;
    /* A wait for the user's own jobs ends by itself. */
    if (now_ns - job->waiting_ns <= memory->limits.wait_ns ||
        (job->client->account->first && now_ns >= memory->retry_ns &&
         needed <= memory_budget(memory))) {
        queue_pass_over(queue);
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

/* Leaves a job that can start at the head of the queue, or returns NULL. */
static struct job *find_ready(struct scheduler *scheduler, struct queue *queue, struct pass *pass)
{
    const struct job *first_passed = NULL;
    struct error error;

    for (struct job *job; (job = queue_peek(queue)) && job != first_passed;) {
        if (!job->uses_device)
            return job;
        if (state_check_granted(job, &error)) {
            queue_pop(queue);
            scheduler_abandon(job, &error);
            pass->progress = true;
            continue;
        }
        if (pass->memory_is_promised)
            return NULL;

        const enum verdict verdict =
            memory_prepare(&scheduler->memory, job->client->account, job, pass->now_ns);
        pass->memory_is_promised = verdict == VERDICT_SOON;
        if (verdict != VERDICT_STUCK)
            return verdict == VERDICT_READY ? job : NULL;
        if (pass_over(scheduler, job, pass->now_ns))
            pass->progress = true;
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
    if (job->uses_device)
        memory_claim(&scheduler->memory, job->client->account, job);
    batch_add(batch, job);
}

/* Returns false if the job has failed instead. */
static bool add_piece(struct scheduler *scheduler, struct lane *lane, struct job *job,
                      uint64_t size, uint64_t now_ns)
{
    struct queue *queue = &scheduler->queues[lane->lane_class];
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
    queue_charge(queue, &lane->piece);
    if (job->split->queued)
        queue_end_turn(queue);
    else
        queue_pop(queue);
    pace_started(&scheduler->paces[lane->lane_class], queue, &job->client->lines[lane->lane_class],
                 &lane->piece, now_ns);
    add_claimed(scheduler, &lane->batch, &lane->piece);
    return true;
}

/* `job` is first in the queue, and ready. Returns whether memory is what ended the batch. */
static bool fill(struct scheduler *scheduler, struct lane *lane, struct job *job,
                 bool may_take_memory, uint64_t now_ns)
{
    const uint64_t moved_max = moved_max_for(scheduler, job);
    const uint64_t room = scratch_room(scheduler, job->client->account, job);
    const uint64_t piece = choose_piece(scheduler, job, room);
    struct batch *batch = &lane->batch;

    account_stop_waiting(job->client->account, job);
    if (piece && (!add_piece(scheduler, lane, job, piece, now_ns) || job->split->queued))
        return piece < moved_max;
    while ((job = next_job(scheduler, lane->lane_class, now_ns)) &&
           batch_has_room(batch, job, moved_max) && !job->split) {
        const struct account *account = job->client->account;

        if (!batch_suits(batch, job) ||
            (job->uses_device && (!may_take_memory || account->first || !memory_has_slabs(job))))
            break;
        if (job->uses_device &&
            (batch->scratch_bytes + job_scratch_bytes(job) > room ||
             job_scratch_bytes(job) > memory_quota_left(&scheduler->memory, account)))
            return room < SCRATCH_FACTOR * moved_max;
        take_job(scheduler, job, now_ns);
        add_claimed(scheduler, batch, job);
    }
    return false;
}

/* Puts a batch's jobs back as they were, the first of them first in the queue. */
static void undo_batch(struct scheduler *scheduler, struct lane *lane)
{
    struct queue *queue = &scheduler->queues[lane->lane_class];

    for (uint32_t i = lane->batch.job_count; i--;) {
        struct job *job = lane->batch.jobs[i];
        struct client_queue *line = &job->client->lines[lane->lane_class];

        memory_unclaim(job->client->account, job);
        queue_refund(line, job);
        pace_release(&scheduler->paces[lane->lane_class], line);
        if (job == &lane->piece) {
            job = lane->whole;
            if (job->split->queued)
                queue_remove(queue, line, NULL, job);
            job->split->started = lane->piece_offset;
            job->split->queued = true;
        }
        queue_push_front(queue, line, job);
    }
    batch_reset(&lane->batch, 0);
}

void fill_planned(struct scheduler *scheduler, unsigned index, struct pass *pass)
{
    const uint64_t now_ns = pass->now_ns;
    struct lane *lane = &scheduler->lanes[index];
    struct queue *queue = &scheduler->queues[lane->lane_class];
    struct batch *batch = &lane->batch;

    memory_refresh(&scheduler->memory, now_ns, false);

    /* Alone, a job that cannot be run again is never interrupted by another user's fault. */
    struct job *first =
        next_job(scheduler, lane->lane_class, now_ns) ? find_ready(scheduler, queue, pass) : NULL;
    if (!first || (job_is_in_place(first) && scheduler->busy[LANE_USER]))
        return;
    const uint64_t least = job_least_bytes(first);
    const uint64_t needed = memory_needed(first);
    /* Only a first job has had the planner's leave. */
    const bool cut = fill(scheduler, lane, first, first->uses_device, now_ns);

    pass->progress |= batch->job_count == 0;
    if (batch->job_count == 0)
        return;
    if (memory_take_arena(&scheduler->memory, index, batch->scratch_bytes,
                          batch->scratch_bytes / 2 < least ? needed : 0, now_ns)) {
        /* The next turn is not promised until there is a lane for it. */
        if (queue->turn_kib == 0)
            queue_end_turn(queue);
        first->waiting_ns = 0;
        counter_add(&scheduler->counters->batches_cut, cut);
        return;
    }
    undo_batch(scheduler, lane);
    pass->progress |= pass_over(scheduler, first, now_ns);
}

struct capacity scheduler_capacity(const struct scheduler *scheduler, const struct account *account,
                                   const struct job *job)
{
    const struct memory *memory = &scheduler->memory;
    struct capacity capacity = {.item_bytes = job_scratch_bytes(job)};

    if (job_least_bytes(job) > min_u64(memory_budget(memory), memory->limits.user_device_bytes))
        return capacity;
    capacity.items = batch_capacity(job, moved_max_for(scheduler, job));
    if (scheduler->backend->persistent_jobs && job->lane_class == LANE_LIGHT &&
        job->pipeline->pipeline.steps[0].id == STEP_stats)
        capacity.items = min_u64(capacity.items, scheduler->backend->persistent_jobs);
    if (capacity.item_bytes)
        capacity.items =
            min_u64(capacity.items,
                    max_u64(scratch_room(scheduler, account, job) / capacity.item_bytes, 1));
    return capacity;
}

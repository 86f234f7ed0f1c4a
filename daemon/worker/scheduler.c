#include "daemon/worker/scheduler.h"

#include "daemon/log.h"
#include "daemon/worker/client.h"

#include <inttypes.h>

/* Not all that is reported free can be allocated, and the driver needs some to load kernels. */
#define RESERVE_BYTES (256 * MIB)
#define ARENA_BYTES_MIN (2 * MIB)
/* About 20 microseconds of the link. Longer batches travel as one convoy, and the worker and the
 * GPU then wait for each other in turn. */
#define LIGHT_BATCH_BYTES MIB
/* How much scratch a batch may have for each byte that it may move. */
#define SCRATCH_FACTOR 4U

enum status scheduler_start(struct scheduler *scheduler, struct backend *backend,
                            struct counters *counters, uint64_t limit, struct error *error)
{
    uint64_t available = 0;
    enum status status = backend->calls->free_memory(backend, &available, error);

    available -= min_u64(RESERVE_BYTES, available / 2);
    scheduler->backend = backend;
    scheduler->counters = counters;
    scheduler->budget = limit ? min_u64(limit, available) : available;
    counter_set(&counters->memory_budget, scheduler->budget);
    for (int weight = 0; weight < WEIGHT_COUNT; weight++)
        list_init(&scheduler->queues[weight].lines);
    while (!status && scheduler->lane_count < backend->light_lanes + backend->heavy_lanes) {
        struct lane *lane = &scheduler->lanes[scheduler->lane_count];

        lane->weight = scheduler->lane_count < backend->light_lanes ? WEIGHT_LIGHT : WEIGHT_HEAVY;
        status = batch_create(&lane->batch, backend, error);
        scheduler->lane_count += !status;
    }
    return status;
}

void scheduler_stop(struct scheduler *scheduler)
{
    struct error error;

    scheduler_trim(scheduler);
    assert(scheduler->used == 0);
    while (scheduler->lane_count)
        if (batch_destroy(&scheduler->lanes[--scheduler->lane_count].batch, scheduler->backend,
                          &error))
            log_line("%s", error.message);
}

static void set_arena(struct scheduler *scheduler, struct lane *lane, uint8_t *arena,
                      uint64_t bytes)
{
    scheduler->used += bytes - lane->arena_bytes;
    lane->arena = arena;
    lane->arena_bytes = bytes;
    counter_set(&scheduler->counters->memory_used, scheduler->used);
    counter_raise(&scheduler->counters->memory_peak, scheduler->used);
}

static void release_arena(struct scheduler *scheduler, struct lane *lane)
{
    struct error error;

    if (lane->arena && scheduler->backend->calls->release(scheduler->backend, lane->arena, &error))
        log_line("%s", error.message);
    set_arena(scheduler, lane, NULL, 0);
}

void scheduler_trim(struct scheduler *scheduler)
{
    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (!scheduler->lanes[i].busy)
            release_arena(scheduler, &scheduler->lanes[i]);
}

static enum status grow_arena(struct scheduler *scheduler, struct lane *lane, struct error *error)
{
    struct backend *backend = scheduler->backend;
    const uint64_t needed = lane->batch.device_bytes;
    uint64_t bytes = ARENA_BYTES_MIN;
    uint8_t *arena = NULL;

    /* Freeing device memory waits for every stream, so arenas grow seldom, by doubling. */
    while (bytes < needed)
        bytes *= 2;
    bytes = min_u64(bytes, min_u64(SCRATCH_FACTOR * backend->batch_bytes,
                                   scheduler->budget / scheduler->lane_count));
    bytes = max_u64(bytes, needed);
    release_arena(scheduler, lane);
    if (bytes > scheduler->budget - scheduler->used ||
        backend->calls->allocate(backend, bytes, &arena, error)) {
        scheduler_trim(scheduler);
        bytes = needed;
        if (backend->calls->allocate(backend, bytes, &arena, error))
            return failure(error, STATUS_NO_MEMORY,
                           "the job's batch needs %" PRIu64 " bytes of device memory: %s", needed,
                           error->message);
    }
    set_arena(scheduler, lane, arena, bytes);
    assert(scheduler->used <= scheduler->budget);
    return STATUS_OK;
}

enum status scheduler_admit(struct scheduler *scheduler, struct queue_line lines[WEIGHT_COUNT],
                            struct job *job, struct error *error)
{
    if (job_device_bytes(job) > scheduler->budget)
        return failure(error, STATUS_NO_MEMORY,
                       "the job needs %" PRIu64
                       " bytes of device memory, and the budget is %" PRIu64,
                       job_device_bytes(job), scheduler->budget);
    queue_push(&scheduler->queues[job->weight], &lines[job->weight], job);
    return STATUS_OK;
}

static uint64_t memory_not_running(const struct scheduler *scheduler)
{
    uint64_t bytes = scheduler->budget;

    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (scheduler->lanes[i].busy)
            bytes -= scheduler->lanes[i].arena_bytes;
    return bytes;
}

/* The first job may be of any size that fits; the rest keep the batch short. */
static void fill_batch(const struct scheduler *scheduler, struct queue *queue, struct lane *lane)
{
    const uint64_t moved_max =
        lane->weight == WEIGHT_LIGHT ? LIGHT_BATCH_BYTES : scheduler->backend->batch_bytes;
    struct batch *batch = &lane->batch;
    uint64_t device_max = memory_not_running(scheduler);

    batch_reset(batch);
    for (struct job *job = queue_peek(queue); job; job = queue_peek(queue)) {
        if (batch->device_bytes + job_device_bytes(job) > device_max ||
            !batch_has_room(batch, job) ||
            (batch->job_count && batch->moved_bytes + job_moved_bytes(job) > moved_max))
            break;
        queue_pop(queue);
        batch_add(batch, job);
        device_max = min_u64(device_max, SCRATCH_FACTOR * moved_max);
    }
}

static void finish_batch(struct lane *lane)
{
    const struct batch *batch = &lane->batch;

    for (uint32_t i = 0; i < batch->job_count; i++)
        client_finish(batch->jobs[i], batch_record(batch, i),
                      lane->error.status ? &lane->error : NULL);
    lane->busy = false;
}

static void start_batch(struct scheduler *scheduler, unsigned index)
{
    struct counters *counters = scheduler->counters;
    struct lane *lane = &scheduler->lanes[index];
    struct batch *batch = &lane->batch;
    uint64_t launches = 0;

    /* Even a batch that fails goes through poll, which tells a lost device from a failed call. */
    lane->error.status = batch->device_bytes > lane->arena_bytes
                             ? grow_arena(scheduler, lane, &lane->error)
                             : STATUS_OK;
    if (!lane->error.status)
        lane->error.status =
            batch_enqueue(batch, scheduler->backend, index, lane->arena, &launches, &lane->error);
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

/* Returns false if the next job has a lane but must wait for memory. */
static bool dispatch_queue(struct scheduler *scheduler, enum weight weight, bool *progress)
{
    struct queue *queue = &scheduler->queues[weight];

    for (unsigned i = 0; i < scheduler->lane_count && queue_peek(queue); i++) {
        struct lane *lane = &scheduler->lanes[i];

        if (lane->busy || lane->weight != weight)
            continue;
        fill_batch(scheduler, queue, lane);
        if (lane->batch.job_count == 0)
            return false;
        start_batch(scheduler, i);
        *progress = true;
    }
    return true;
}

bool scheduler_dispatch(struct scheduler *scheduler)
{
    bool progress = false;

    /* A job that waits for memory holds back the other queue, which could otherwise starve it.
     * Once a queue has had memory, the other goes first. */
    for (unsigned turn = 0; turn < WEIGHT_COUNT; turn++) {
        bool served = false;
        bool fits = dispatch_queue(scheduler, scheduler->first, &served);

        progress |= served;
        if (!fits && !served)
            break;
        scheduler->first = scheduler->first == WEIGHT_LIGHT ? WEIGHT_HEAVY : WEIGHT_LIGHT;
    }
    return progress;
}

enum status scheduler_collect(struct scheduler *scheduler, bool *progress, struct error *error)
{
    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        bool done = false;

        if (scheduler->lanes[i].busy &&
            scheduler->backend->calls->poll(scheduler->backend, i, &done, error))
            return error_status(error);
        if (done)
            finish_batch(&scheduler->lanes[i]);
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

#include "daemon/worker/schedule/scheduler.h"

#include "daemon/log.h"
#include "daemon/worker/run/enqueue.h"
#include "daemon/worker/run/launch.h"
#include "daemon/worker/schedule/expiry.h"
#include "daemon/worker/schedule/fill.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/time_limits.h"

enum status scheduler_start(struct scheduler *scheduler, struct error *error)
{
    const struct scheduler_setup *setup = &scheduler->setup;
    const struct backend_tuning *tuning = &setup->backend->tuning;
    const unsigned counts[LANE_CLASSES] = {tuning->light_lanes, tuning->heavy_lanes,
                                           tuning->user_lanes};

    scheduler->completions.counters = setup->counters;
    scheduler->expiry_due_ns = NEVER_NS;
    list_init(&scheduler->completions.unpublished);
    list_init(&scheduler->expiring);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        scheduler->classes[lane_class].pace =
            (struct pace){.tuning = tuning, .is_strict = setup->settings.shares_are_strict};
        for (unsigned i = 0; i < counts[lane_class]; i++, scheduler->lane_count++) {
            struct lane *lane = &scheduler->lanes[scheduler->lane_count];

            lane->lane_class = (enum lane_class)lane_class;
            if (batch_create(&lane->batch, setup->backend, error))
                return error_status(error);
        }
    }
    return memory_start(&scheduler->memory, setup->backend, setup->counters,
                        &setup->settings.limits, error);
}

void scheduler_stop(struct scheduler *scheduler)
{
    struct error error;

    memory_trim(&scheduler->memory);
    assert(scheduler->memory.arena_bytes == 0 && scheduler->memory.slab_bytes == 0);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        queue_clear(&scheduler->classes[lane_class].queue);
    while (scheduler->lane_count)
        if (batch_destroy(&scheduler->lanes[--scheduler->lane_count].batch,
                          scheduler->setup.backend, &error))
            log_line("%s", error.message);
}

enum status scheduler_add_client(struct scheduler *scheduler, struct scheduled_client *client,
                                 uint64_t session, uint32_t uid, uint32_t client_count,
                                 struct error *error)
{
    client->ring.completions = &scheduler->completions;
    client->ring.owner =
        (struct region_owner){.session = session,
                              .account = memory_open_account(&scheduler->memory, uid),
                              .blocking = scheduler->setup.blocking};
    list_init(&client->ring.unpublished);
    list_init(&client->expiry.link);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        if (queue_reserve(&scheduler->classes[lane_class].queue, client_count, error))
            return error_status(error);
    return client->ring.owner.account ? STATUS_OK : failure_memory(error);
}

void scheduler_close_client(struct scheduler *scheduler, struct scheduled_client *client)
{
    static const struct error gone = {.status = STATUS_DISCONNECTED};

    client->ring.closed = true;
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        struct class_state *class = &scheduler->classes[lane_class];
        struct client_queue *own = &client->queues[lane_class];

        for (struct job *job; (job = own->first); finish_abandon(scheduler, job, &gone))
            queue_remove(&class->queue, own, NULL, job);
        pace_release(&class->pace, own);
    }
}

void scheduler_remove_client(struct scheduled_client *client)
{
    assert(client->ring.job_count == 0 && client->ring.owner.region_count == 0);
    list_remove(&client->ring.unpublished);
    list_remove(&client->expiry.link);
    memory_close_account(client->ring.owner.account);
}

/* This is out of line, so that a light job does not pay for its registers. */
__attribute__((noinline)) static enum status
admit_planned(struct scheduler *scheduler, struct job *job, uint64_t now_ns, struct error *error)
{
    struct program *const *programs = job_programs(job);
    bool staged = false;

    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX && programs[i]; i++)
        if (program_check(programs[i], now_ns, error))
            return error_status(error);
    if (job->kind == JOB_LAUNCH && launch_check_shape(job, error))
        return error_status(error);
    if (!job->memory.uses_device)
        return STATUS_OK;
    if (memory_check_size(&scheduler->memory, "job", memory_needed(&job->memory), error))
        return error_status(error);
    for (unsigned i = 0; i < job->memory.ref_count; i++)
        staged |= !job->memory.refs[i].region->is_slab && !job->memory.refs[i].region->device;
    counter_add(&scheduler->setup.counters->jobs_staged, staged);
    /* Data that is on the device already does not cross PCIe, so it counts for less. */
    if (job->lane_class == LANE_HEAVY && !job->plan->pipeline->is_costly) {
        const uint64_t resident = job_resident_bytes(job);

        job->moved_bytes -=
            resident - (resident >> scheduler->setup.backend->tuning.resident_shift);
    }
    return STATUS_OK;
}

enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error)
{
    if (job->lane_class != LANE_LIGHT && admit_planned(scheduler, job, now_ns, error))
        return error_status(error);
    if (job->suspect)
        scheduler->classes[job->lane_class].suspects++;
    scheduler_enqueue(scheduler, job, now_ns);
    return STATUS_OK;
}

static void count_batch(struct counters *counters, const struct lane *lane, uint64_t launches)
{
    const struct batch_totals *totals = &lane->batch.totals;

    counter_add(&counters->batches_launched, 1);
    counter_add(&counters->jobs_queued_us,
                (lane->started_ns * totals->jobs - totals->queued_ns) / NS_PER_US);
    counter_add(&counters->jobs_streamed,
                slice_is_piece(lane->batch.slices) && lane->piece_number == 0);
    counter_add(&counters->batches_shared, totals->shared);
    counter_add(&counters->batches_jobs, totals->jobs);
    counter_add(&counters->batches_kernels, launches);
    counter_raise(&counters->batches_largest, totals->jobs);
}

static void start_batch(struct scheduler *scheduler, unsigned index, uint64_t now_ns)
{
    struct backend *backend = scheduler->setup.backend;
    struct lane *lane = &scheduler->lanes[index];
    struct batch *batch = &lane->batch;
    uint64_t launches = 0;

    time_limits_begin(scheduler, index, now_ns);
    /* Even a batch that fails goes through poll, which tells a lost device from a failed call. */
    lane->error.status = batch_enqueue(batch, backend, index, scheduler->memory.arenas[index].base,
                                       &launches, &lane->error);
    backend->calls->flush(backend, index);
    lane->started_ns = now_ns;
    lane->busy = true;
    scheduler->classes[lane->lane_class].busy_lanes++;
    scheduler->in_place_job_runs |= job_is_in_place(batch->slices[0].job);
    if (!lane->error.status)
        count_batch(scheduler->setup.counters, lane, launches);
    /* Only the last job can have more to come. That part of it waits from now. */
    batch->slices[batch->totals.slices - 1].job->timing.queued_ns = now_ns;
}

static bool suspects_a_step(const struct scheduler *scheduler)
{
    return scheduler->classes[LANE_LIGHT].suspects || scheduler->classes[LANE_HEAVY].suspects;
}

/* How many jobs a batch of that class may start with now.
 *
 * While a job is suspected of ending a worker, jobs run one at a time, so that the next fault has
 * one cause. If the suspect has a user's kernel, that holds only on the users' lanes. */
static uint32_t jobs_allowed(const struct scheduler *scheduler, enum lane_class lane_class)
{
    const struct class_state *users = &scheduler->classes[LANE_USER];

    if (lane_class == LANE_USER && !blocking_thread_allows_kernels(scheduler->setup.blocking))
        return 0;
    if (suspects_a_step(scheduler))
        return !scheduler_is_busy(scheduler);
    if (lane_class == LANE_USER && (users->suspects || scheduler->in_place_job_runs))
        return !users->busy_lanes;
    return BATCH_JOBS_MAX;
}

/* Returns whether a batch started. */
static bool dispatch_class(struct scheduler *scheduler, enum lane_class lane_class,
                           struct pass *pass)
{
    const struct queue *queue = &scheduler->classes[lane_class].queue;
    bool started = false;

    for (unsigned i = 0; i < scheduler->lane_count && !queue_is_empty(queue); i++) {
        struct lane *lane = &scheduler->lanes[i];

        if (lane->lane_class != lane_class || lane->busy)
            continue;
        batch_reset(&lane->batch, jobs_allowed(scheduler, lane_class));
        if (lane->batch.jobs_max && lane_class == LANE_LIGHT)
            fill_light(scheduler, lane, pass->now_ns);
        else if (lane->batch.jobs_max)
            fill_planned(scheduler, i, pass);
        /* If this lane gets no job, the other idle ones would get none either. */
        if (lane->batch.totals.slices == 0)
            break;
        start_batch(scheduler, i, pass->now_ns);
        started = pass->progress = true;
    }
    return started;
}

bool scheduler_dispatch(struct scheduler *scheduler, uint64_t now_ns)
{
    const bool one_at_a_time = suspects_a_step(scheduler);
    const unsigned first = scheduler->first_class;
    struct pass pass = {.now_ns = now_ns};

    if (!one_at_a_time)
        scheduler->first_class = LANE_LIGHT;
    for (unsigned i = 0; i < LANE_CLASSES; i++) {
        const enum lane_class lane_class = (enum lane_class)((first + i) % LANE_CLASSES);
        const bool was_promised = pass.memory_is_promised;

        /* When jobs run one at a time, the classes take turns. Otherwise a class that waits for
         * memory goes first next time, so that no other takes that memory. */
        if (dispatch_class(scheduler, lane_class, &pass) && one_at_a_time)
            scheduler->first_class = (enum lane_class)((lane_class + 1) % LANE_CLASSES);
        else if (pass.memory_is_promised && !was_promised && !one_at_a_time)
            scheduler->first_class = lane_class;
    }
    blocking_thread_release_held(scheduler->setup.blocking,
                                 scheduler->classes[LANE_USER].busy_lanes);
    return pass.progress;
}

static enum status end_batch(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                             struct error *error)
{
    struct lane *lane = &scheduler->lanes[index];

    counter_add(&scheduler->setup.counters->jobs_running_us,
                (now_ns - lane->started_ns) * lane->batch.totals.jobs / NS_PER_US);
    if (finish_batch(scheduler, lane, now_ns, error))
        return error_status(error);
    time_limits_end(scheduler, index);
    lane->busy = scheduler->memory.arenas[index].busy = false;
    scheduler->classes[lane->lane_class].busy_lanes--;
    scheduler->in_place_job_runs &= lane->lane_class != LANE_USER;
    return STATUS_OK;
}

/* The pieces of an item are merged in order, so one that overtakes another keeps its lane a moment.
 */
static bool waits_for_earlier_piece(const struct lane *lane)
{
    const struct slice *first = lane->batch.slices;

    return slice_is_piece(first) && first->job->parts->pieces_finished != lane->piece_number;
}

enum status scheduler_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                              struct error *error)
{
    struct backend *backend = scheduler->setup.backend;

    for (unsigned i = 0; i < scheduler->lane_count; i++) {
        const struct lane *lane = &scheduler->lanes[i];
        bool done = false;

        if (!lane->busy || waits_for_earlier_piece(lane))
            continue;
        if (backend->calls->poll(backend, i, &done, error) ||
            (done ? end_batch(scheduler, i, now_ns, error)
                  : time_limits_check(scheduler, i, now_ns, error)))
            return error_status(error);
        *progress |= done;
    }
    if (now_ns >= scheduler->expiry_due_ns)
        expiry_sweep(scheduler, now_ns);
    return STATUS_OK;
}

uint64_t scheduler_next_due_ns(const struct scheduler *scheduler)
{
    return min_u64(scheduler->expiry_due_ns, time_limits_next_ns(scheduler));
}

bool scheduler_has_waiting_jobs(const struct scheduler *scheduler)
{
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        if (!queue_is_empty(&scheduler->classes[lane_class].queue))
            return true;
    return false;
}

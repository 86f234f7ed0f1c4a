#include "daemon/worker/schedule/time_limits.h"

#include "daemon/worker/intake/client.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <inttypes.h>

/* The jobs of a batch end together, so it has all of their time. */
static uint64_t limit_of(const struct scheduler *scheduler, const struct lane *lane)
{
    const uint64_t most_ns = scheduler->time_limit_ns;
    uint64_t sum_ns = 0;

    /* A step may have to wait for a kernel on each of the users' lanes. */
    if (lane->lane_class != LANE_USER)
        return scheduler->backend->can_hang ? (scheduler->backend->user_lanes + 1) * most_ns : 0;
    for (uint32_t i = 0; i < lane->batch.job_count && sum_ns < most_ns; i++) {
        const uint32_t own_ms = lane->batch.jobs[i]->time_limit_ms;

        sum_ns += own_ms ? own_ms * NS_PER_MS : most_ns;
    }
    return min_u64(sum_ns, most_ns);
}

static void note_writes(const struct job *job)
{
    uint64_t buffers[KERNEL_ARGUMENTS_MAX] = {job->written};
    unsigned count = job->written != 0;

    for (unsigned i = 0; job->launch && i < job->ref_count; i++)
        if (job->launch->written[i])
            buffers[count++] = job->launch->written[i];
    journal_note_writes(job->client->journal, job->slot, buffers, count);
}

static uint32_t list_jobs(struct inflight_lane *listed, const struct batch *batch)
{
    for (uint32_t i = 0; i < batch->job_count; i++) {
        const struct job *job = batch->jobs[i];

        listed->entries[i] = (struct inflight_entry){job->client->session, job->slot};
        if (job->written || job->launch)
            note_writes(job);
    }
    return batch->job_count;
}

void time_limits_begin(struct scheduler *scheduler, unsigned index, uint64_t now_ns)
{
    struct lane *lane = &scheduler->lanes[index];
    struct inflight_table *inflight = scheduler->inflight;
    struct inflight_lane *listed = &inflight->lanes[index];
    const struct job *first = lane->batch.jobs[0];

    lane->number = ++scheduler->batch_number;
    lane->limit_ns = limit_of(scheduler, lane);
    lane->due_ns = NEVER_NS;
    listed->in_place = job_is_in_place(first);
    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++)
        listed->programs[i] = first->pipeline->programs[i] ? first->pipeline->programs[i]->id : 0;
    atomic_store_explicit(&listed->is_users, lane->lane_class == LANE_USER, memory_order_relaxed);
    atomic_store_explicit(&listed->started_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&listed->limit_ns, lane->limit_ns, memory_order_relaxed);
    atomic_store(&listed->count, list_jobs(listed, &lane->batch));
    /* Now, because giving the device the batch may be what blocks. */
    if (lane->limit_ns && !atomic_load(&inflight->watched)) {
        atomic_store(&inflight->watched, true);
        event_raise(scheduler->watch_fd);
    }
}

void time_limits_end(struct scheduler *scheduler, unsigned index)
{
    atomic_store_explicit(&scheduler->inflight->lanes[index].count, 0, memory_order_release);
}

/* An earlier kernel may have the whole GPU, and that is no fault of a later one. */
static bool waits_for_earlier(const struct scheduler *scheduler, const struct lane *lane)
{
    for (unsigned i = 0; lane->lane_class == LANE_USER && i < scheduler->lane_count; i++) {
        const struct lane *other = &scheduler->lanes[i];

        if (other->busy && other->lane_class == LANE_USER && other->number < lane->number)
            return true;
    }
    return false;
}

enum status time_limits_check(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                              struct error *error)
{
    struct lane *lane = &scheduler->lanes[index];

    if (lane->due_ns == NEVER_NS && lane->limit_ns && !waits_for_earlier(scheduler, lane))
        lane->due_ns = now_ns + lane->limit_ns;
    if (now_ns < lane->due_ns)
        return STATUS_OK;
    scheduler->inflight->overdue_lane = index;
    return failure(error, STATUS_TIMEOUT, "ran past the time limit of %" PRIu64 " ms",
                   lane->limit_ns / NS_PER_MS);
}

uint64_t time_limits_next_ns(const struct scheduler *scheduler)
{
    uint64_t next_ns = NEVER_NS;

    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (scheduler->lanes[i].busy)
            next_ns = min_u64(next_ns, scheduler->lanes[i].due_ns);
    return next_ns;
}

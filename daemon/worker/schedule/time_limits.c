#include "daemon/worker/schedule/time_limits.h"

#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdio.h>

/* A batch has hung once it has taken this many times what it and those before it should. */
#define HANG_FACTOR 100U

/* An engine's time depends on the data, and on what its library must first set up. */
#define ENGINE_GRACE_NS (10 * NS_PER_S)

/* This only finds work that has hung. It may have to wait for a kernel on each of the users' lanes.
 */
static uint64_t hang_limit(const struct scheduler *scheduler, uint64_t cost_ns)
{
    return (scheduler->setup.backend->tuning.user_lanes + 1) *
               scheduler->setup.settings.time_limit_ns +
           HANG_FACTOR * (cost_ns + 2 * scheduler->slice_ns);
}

/* The jobs of a batch end together, so it has all of their time. */
static uint64_t limit_of(const struct scheduler *scheduler, const struct lane *lane)
{
    const uint64_t most_ns = scheduler->setup.settings.time_limit_ns;
    uint64_t sum_ns = 0;

    if (lane->lane_class != LANE_USER)
        return scheduler->setup.backend->tuning.can_hang
                   ? hang_limit(scheduler, lane->batch.totals.cost_ns)
                   : 0;
    for (uint32_t i = 0; i < lane->batch.totals.slices && sum_ns < most_ns; i++) {
        const uint32_t own_ms = lane->batch.slices[i].job->timing.time_limit_ms;

        if (i == 0 || lane->batch.slices[i].job != lane->batch.slices[i - 1].job)
            sum_ns += own_ms ? own_ms * NS_PER_MS : most_ns;
    }
    return min_u64(sum_ns, most_ns);
}

static inline void publish(const struct scheduler *scheduler, struct inflight_lane *listed,
                           uint32_t count, uint64_t limit_ns, uint64_t now_ns)
{
    struct inflight_table *inflight = scheduler->setup.inflight;

    atomic_store_explicit(&listed->started_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&listed->limit_ns, limit_ns, memory_order_relaxed);
    atomic_store(&listed->count, count);
    /* The watchdog is woken now, because giving the batch to the device may be what blocks. */
    if (limit_ns && !atomic_load(&inflight->watched)) {
        atomic_store(&inflight->watched, true);
        event_raise(scheduler->setup.watch_fd);
    }
}

void time_limits_begin(struct scheduler *scheduler, unsigned index, uint64_t now_ns)
{
    struct lane *lane = &scheduler->lanes[index];
    struct inflight_lane *listed = &scheduler->setup.inflight->lanes[index];
    const struct job *first = lane->batch.slices[0].job;
    struct program *const *programs = job_programs(first);

    lane->number = ++scheduler->batch_number;
    lane->limit_ns = limit_of(scheduler, lane);
    lane->due_ns = NEVER_NS;
    listed->in_place = job_is_in_place(first);
    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX; i++)
        listed->programs[i] = programs[i] && lane->lane_class == LANE_USER ? programs[i]->id : 0;
    atomic_store_explicit(&listed->is_users, lane->lane_class == LANE_USER, memory_order_relaxed);
    publish(scheduler, listed, batch_list_jobs(&lane->batch, listed), lane->limit_ns, now_ns);
}

uint64_t time_limits_of_engine(const struct scheduler *scheduler, uint64_t cost_ns)
{
    return hang_limit(scheduler, cost_ns) + ENGINE_GRACE_NS;
}

void time_limits_begin_engine(struct scheduler *scheduler, unsigned index, struct job *const *jobs,
                              uint32_t count, struct engine_times *times, uint64_t now_ns)
{
    struct inflight_lane *listed = &scheduler->setup.inflight->lanes[index];

    times->started_ns = now_ns;
    times->check_ns = now_ns + ENGINE_CHECK_NS;
    times->limit_ns = time_limits_of_engine(scheduler, times->cost_ns);
    for (uint32_t i = 0; i < count; i++)
        listed->entries[i] =
            (struct inflight_entry){jobs[i]->ring->owner.session, jobs[i]->slot, false};
    publish(scheduler, listed, count, times->limit_ns, now_ns);
}

void time_limits_end(struct scheduler *scheduler, unsigned index)
{
    atomic_store_explicit(&scheduler->setup.inflight->lanes[index].count, 0, memory_order_release);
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

/* `engine` is NULL for one of the backend's lanes. */
static enum status fail(struct scheduler *scheduler, unsigned index, const char *engine,
                        uint64_t limit_ns, struct error *error)
{
    char place[64] = "";

    if (engine)
        (void)snprintf(place, sizeof place, " in the %s engine", engine);
    scheduler->setup.inflight->overdue_lane = index;
    return failure(error, STATUS_TIMEOUT, "ran past the time limit of %" PRIu64 " ms%s",
                   limit_ns / NS_PER_MS, place);
}

enum status time_limits_check_engine(struct scheduler *scheduler, unsigned index,
                                     const char *engine, struct engine_times *times,
                                     uint64_t now_ns, struct error *error)
{
    /* This goes by the last check, so that a worker that was suspended gives the engine a chance.
     */
    if (times->check_ns - times->started_ns > times->limit_ns + ENGINE_CHECK_NS)
        return fail(scheduler, index, engine, times->limit_ns, error);
    times->check_ns = now_ns + ENGINE_CHECK_NS;
    return STATUS_OK;
}

enum status time_limits_check(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                              struct error *error)
{
    struct lane *lane = &scheduler->lanes[index];

    if (lane->due_ns == NEVER_NS && lane->limit_ns && !waits_for_earlier(scheduler, lane))
        lane->due_ns = now_ns + lane->limit_ns;
    return now_ns < lane->due_ns ? STATUS_OK : fail(scheduler, index, NULL, lane->limit_ns, error);
}

uint64_t time_limits_next_ns(const struct scheduler *scheduler)
{
    uint64_t next_ns = NEVER_NS;

    for (unsigned i = 0; i < scheduler->lane_count; i++)
        if (scheduler->lanes[i].busy)
            next_ns = min_u64(next_ns, scheduler->lanes[i].due_ns);
    return next_ns;
}

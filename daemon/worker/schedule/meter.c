#include "daemon/worker/schedule/meter.h"

/* Gives the time since the last call to the class's busy lanes. */
static void catch_up(const struct scheduler *scheduler, struct class_state *class, uint64_t now_ns)
{
    const bool lanes_compete = scheduler->setup.backend->tuning.lanes_compete;
    const double passed_ns = (double)(now_ns - class->metered_ns);
    struct lane *const end = class->lanes + class->lane_count;
    const struct lane *oldest = NULL;
    uint64_t running_ns = 0;

    class->metered_ns = now_ns;
    for (const struct lane *lane = class->lanes; lane < end && class->busy_lanes; lane++) {
        running_ns += lane->busy ? lane->batch.totals.cost_ns : 0;
        oldest = lane->busy && (!oldest || lane->number < oldest->number) ? lane : oldest;
    }
    if (!oldest)
        return;

    const bool oldest_has_all = oldest->lane_class == LANE_USER || batch_is_cut(&oldest->batch);
    for (struct lane *lane = class->lanes; lane < end; lane++) {
        if (lane->busy && (!lanes_compete || (oldest_has_all && lane == oldest)))
            lane->used_ns += passed_ns;
        else if (lane->busy && !oldest_has_all)
            lane->used_ns += passed_ns * (double)lane->batch.totals.cost_ns / (double)running_ns;
    }
}

static void charge_for_kernels(struct scheduler *scheduler, const struct job *job, int64_t ns)
{
    queue_correct(&scheduler->classes[LANE_USER].queue, job_client_queue(job), ns,
                  job->cost_factor);
}

void meter_start(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    struct counters *counters = scheduler->setup.counters;
    struct batch *batch = &lane->batch;
    const struct job *first = batch->slices[0].job;
    struct run *const end = batch->runs + batch->totals.runs;
    uint64_t waited_ns = 0;
    bool is_shared = false;

    catch_up(scheduler, &scheduler->classes[lane->lane_class], now_ns);
    lane->used_ns = 0;
    *end = (struct run){NULL, false, batch->totals.jobs, batch->totals.cost_ns};
    for (const struct run *run = batch->runs; run < end; run++) {
        const uint64_t wait_ns = now_ns - run->first->timing.queued_ns;
        const uint32_t jobs = run[1].jobs_before - run->jobs_before;

        if (!run->had_started)
            counter_add(&job_client(run->first)->usage->waits[wait_bucket(wait_ns / NS_PER_US)],
                        jobs);
        waited_ns += jobs * wait_ns;
        is_shared |= run->first->ring != first->ring;
    }
    counter_add(&counters->jobs_queued_us, waited_ns / NS_PER_US);
    counter_add(&counters->batches_shared, is_shared);
    /* Without this, a client whose turn has come would take every lane. */
    if (lane->lane_class == LANE_USER) {
        lane->advance_ns = job_client(first)->kernel_ns;
        charge_for_kernels(scheduler, first, (int64_t)lane->advance_ns);
    }
}

uint64_t meter_stop(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    const struct batch *batch = &lane->batch;

    catch_up(scheduler, &scheduler->classes[lane->lane_class], now_ns);

    const double scale = lane->used_ns / (double)batch->totals.cost_ns;
    for (const struct run *run = batch->runs; run < batch->runs + batch->totals.runs; run++) {
        const uint64_t cost_ns = run[1].cost_before_ns - run->cost_before_ns;
        const uint64_t ns = (uint64_t)(scale * (double)cost_ns);

        counter_add(&job_client(run->first)->usage->device_ns, ns);
        if (lane->lane_class == LANE_USER) {
            job_client(run->first)->kernel_ns = ns;
            charge_for_kernels(
                scheduler, run->first,
                (int64_t)(ns - cost_ns - (run == batch->runs ? lane->advance_ns : 0)));
        }
    }
    return (uint64_t)lane->used_ns;
}

void meter_count_wait(const struct scheduler *scheduler, const struct job *job, uint64_t now_ns)
{
    const uint64_t wait_us = (now_ns - job->timing.queued_ns) / NS_PER_US;

    counter_add(&scheduler->setup.counters->jobs_queued_us, wait_us);
    counter_add(&job_client(job)->usage->waits[wait_bucket(wait_us)], !job->started);
}

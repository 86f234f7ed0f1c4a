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
    for (struct lane *lane = class->lanes; lane < end && oldest; lane++)
        if (lane->busy)
            lane->meter.used_ns +=
                passed_ns * (!lanes_compete ? 1
                             : lane->lane_class == LANE_USER
                                 ? lane == oldest
                                 : (double)lane->batch.totals.cost_ns / (double)running_ns);
}

static void charge(struct scheduler *scheduler, const struct run *run, int64_t ns)
{
    queue_correct(&scheduler->classes[LANE_USER].queue, &run->client->queues[LANE_USER], ns,
                  run->cost_factor);
}

void meter_start(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    const struct slice *end = lane->batch.slices + lane->batch.totals.slices;
    struct lane_meter *meter = &lane->meter;

    catch_up(scheduler, &scheduler->classes[lane->lane_class], now_ns);
    meter->used_ns = 0;
    meter->run_count = 0;
    for (const struct slice *slice = lane->batch.slices; slice < end;) {
        const struct job *first = slice->job;
        struct run run = {.client = job_client(first), .cost_factor = first->cost_factor};
        uint64_t new_jobs = 0;

        for (; slice < end && slice->job->ring == first->ring &&
               slice->job->timing.queued_ns == first->timing.queued_ns;
             slice++) {
            run.cost_ns += slice->cost_ns;
            new_jobs += !slice->job->started && slice->first_item == 0;
        }
        counter_add(
            &run.client->usage->waits[wait_bucket((now_ns - first->timing.queued_ns) / NS_PER_US)],
            new_jobs);
        /* Without this, a client whose turn has come would take every lane. */
        if (lane->lane_class == LANE_USER && meter->run_count == 0) {
            run.advance_ns = run.client->kernel_ns;
            charge(scheduler, &run, (int64_t)run.advance_ns);
        }
        meter->runs[meter->run_count++] = run;
    }
}

uint64_t meter_stop(struct scheduler *scheduler, struct lane *lane, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];
    const struct lane_meter *meter = &lane->meter;

    catch_up(scheduler, class, now_ns);

    const double scale = meter->used_ns / (double)lane->batch.totals.cost_ns;
    for (const struct run *run = meter->runs; run < meter->runs + meter->run_count; run++) {
        const int64_t ns = (int64_t)(scale * (double)run->cost_ns);

        counter_add(&run->client->usage->device_ns, (uint64_t)ns);
        if (lane->lane_class == LANE_USER) {
            charge(scheduler, run, ns - (int64_t)(run->cost_ns + run->advance_ns));
            run->client->kernel_ns = (uint64_t)ns;
        }
    }
    return (uint64_t)meter->used_ns;
}

#include "daemon/worker/schedule/measure.h"

#include <math.h>

/* While a pipeline's estimates hold, the device time between its measurements grows by this factor,
 * from one slice up to the second number of them. */
#define INTERVAL_GROWTH 4U
#define INTERVAL_SLICES_MAX 64U
/* The fixed costs of a batch would swamp the time of one that is less than this fraction of a full
 * one, and of its steps or copies if they are half that fraction of the other. */
#define SMALL_FRACTION 8

/* A long item's phases are in separate batches, so the doubtful ones must be sought out. */
static bool is_at_doubtful_phase(const struct job *job)
{
    return job_holds_memory(job) &&
           !(job->corrections->confirmed >> phases_next_correction(job) & 1);
}

bool measure_begin(struct scheduler *scheduler, struct lane *lane, const struct job *job)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];
    struct corrections *corrections = job->corrections;

    /* An empty stage has nothing to time. */
    if (job_holds_memory(job) && phases_are_taken(job))
        return true;
    if (!(corrections->is_due || is_at_doubtful_phase(job)) ||
        !measure_is_possible(scheduler, lane->lane_class))
        return true;
    if (scheduler->setup.backend->tuning.lanes_compete && class->busy_lanes)
        return false;
    /* One ordinary turn of small jobs would be too short to time. */
    class->queue.turn_end_ns = class->batch_ns;
    lane->measured = corrections;
    lane->batch.is_timed = true;
    return true;
}

/* What one part of a batch should take by the present corrections, and what it took. */
struct comparison {
    uint64_t factors; /* a bit for each */
    float estimated_ns;
    uint64_t measured_ns;
};

static void add_estimates(const struct estimator *estimator, const struct batch *batch,
                          const struct slice *slice, struct comparison *steps,
                          struct comparison *copies)
{
    const struct portion *portion = &batch->cut.portion;
    const float items = portion->total
                            ? (float)(portion->end - portion->first) / (float)portion->total
                            : (float)slice->item_count;

    copies->estimated_ns += estimate_copies(estimator, slice->job, slice->moved_bytes);
    for (unsigned i = 0; i < slice->plan->node_count; i++) {
        const struct plan_node *node = &slice->plan->nodes[i];

        if (batch_nodes_of(batch, slice) >> i & 1) {
            steps->factors |= UINT64_C(1) << node->round;
            steps->estimated_ns +=
                items * estimate_node(estimator, slice->job, node, slice->length);
        }
    }
}

/* A full batch of work that has proved quick is short, but it is still worth timing. */
static float weight_of(const struct corrections *corrections, const struct comparison *part)
{
    const float factor = part->factors ? corrections->factors[__builtin_ctzll(part->factors)] : 1;

    return fmaxf((float)part->measured_ns, part->estimated_ns / fminf(factor, 1));
}

/* Returns whether the estimate was about right, or too small to matter. */
static bool learn(struct corrections *corrections, const struct comparison *part, bool matters)
{
    if (part->estimated_ns < 1)
        return true;

    const bool holds = !matters || corrections_learn(corrections, part->factors,
                                                     (float)part->measured_ns / part->estimated_ns);
    corrections->confirmed =
        holds ? corrections->confirmed | part->factors : corrections->confirmed & ~part->factors;
    return holds;
}

static enum status compare(struct scheduler *scheduler, struct lane *lane, struct error *error)
{
    struct backend *backend = scheduler->setup.backend;
    struct corrections *corrections = lane->measured;
    const uint64_t batch_ns = scheduler->classes[LANE_HEAVY].batch_ns;
    struct comparison copies = {.factors = UINT64_C(1) << CORRECTION_OF_COPIES};
    struct comparison steps = {0};

    for (int timer = 0; timer < TIMERS; timer++) {
        uint64_t ns = 0;

        if (backend->calls->read_timer(backend, (unsigned)(lane - scheduler->lanes),
                                       (enum timer)timer, &ns, error))
            return error_status(error);
        (timer == TIMER_STEPS ? &steps : &copies)->measured_ns += ns;
    }
    for (uint32_t i = 0; i < lane->batch.totals.slices; i++)
        add_estimates(&scheduler->estimator, &lane->batch, &lane->batch.slices[i], &steps, &copies);

    const float steps_ns = weight_of(corrections, &steps);
    const float copies_ns = weight_of(corrections, &copies);
    const bool is_long_enough = SMALL_FRACTION * (steps_ns + copies_ns) >= (float)batch_ns;
    const bool steps_hold =
        learn(corrections, &steps, is_long_enough && 2 * SMALL_FRACTION * steps_ns >= copies_ns);
    const bool copies_hold =
        learn(corrections, &copies, is_long_enough && 2 * SMALL_FRACTION * copies_ns >= steps_ns);
    if (!steps_hold || !copies_hold) {
        const struct job *job = lane->batch.slices[0].job;

        queue_correct(
            &scheduler->classes[lane->lane_class].queue, job_client_queue(job),
            (int64_t)(steps.measured_ns + copies.measured_ns - lane->batch.totals.cost_ns),
            job->cost_factor);
    }
    corrections->is_due = false;
    corrections->since_ns = 0;
    corrections->interval_ns =
        steps_hold && copies_hold
            ? min_u64(INTERVAL_GROWTH * max_u64(corrections->interval_ns, scheduler->slice_ns),
                      INTERVAL_SLICES_MAX * scheduler->slice_ns)
            : 0;
    return STATUS_OK;
}

enum status measure_end(struct scheduler *scheduler, struct lane *lane, uint64_t used_ns,
                        struct error *error)
{
    const struct batch *batch = &lane->batch;

    if (!measure_is_possible(scheduler, lane->lane_class) || lane->error.status)
        return STATUS_OK;
    if (lane->measured)
        return compare(scheduler, lane, error);

    /* The time counts and not only the cost, so an estimate that is far too low is soon found. */
    const double scale = fmax((double)used_ns / (double)batch->totals.cost_ns, 1);
    for (const struct slice *slice = batch->slices; slice < batch->slices + batch->totals.slices;
         slice++) {
        struct corrections *corrections = slice->job->corrections;

        corrections->since_ns += (uint64_t)(scale * (double)slice->cost_ns);
        corrections->is_due |=
            corrections->since_ns >= max_u64(corrections->interval_ns, scheduler->slice_ns);
    }
    return STATUS_OK;
}

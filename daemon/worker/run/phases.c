#include "daemon/worker/run/phases.h"

#include "daemon/worker/run/outcomes.h"

#include <math.h>

/* Phase numbers start with one for each input. Those of the nodes and the results follow. */
#define FIRST_NODE_PHASE VALUE_OF_STEP

static const struct plan *item_plan(const struct job *job)
{
    return job_plan_of(job, job->parts->next_item);
}

static unsigned count_phases(const struct job *job)
{
    const struct plan *plan = item_plan(job);

    return FIRST_NODE_PHASE + plan->node_count + plan->pipeline->result_count;
}

/* The node that a phase runs, or NULL. */
static const struct plan_node *node_at(const struct job *job, unsigned phase)
{
    const struct plan *plan = item_plan(job);
    const unsigned index = phase - FIRST_NODE_PHASE;

    return index < plan->node_count ? &plan->nodes[index] : NULL;
}

/* The value that it copies, if it runs no node. */
static unsigned value_at(const struct job *job, unsigned phase)
{
    const struct plan *plan = item_plan(job);

    return phase < FIRST_NODE_PHASE
               ? phase
               : plan->pipeline->results[phase - FIRST_NODE_PHASE - plan->node_count].value;
}

static uint32_t gates_at(const struct job *job, unsigned phase)
{
    const struct plan *plan = item_plan(job);
    const struct plan_node *node = node_at(job, phase);

    if (!plan->pipeline->gates || phase < FIRST_NODE_PHASE || phase >= count_phases(job))
        return 0;
    return node ? pipeline_gates_of(plan->pipeline, node->out)
                : plan->pipeline->results[phase - FIRST_NODE_PHASE - plan->node_count].gates;
}

/* Whether a phase is one that the heavy lanes run, and its gates are known. */
static bool is_built_in(const struct job *job, unsigned phase)
{
    const struct plan_node *node = node_at(job, phase);

    if (gates_at(job, phase) & ~job->parts->outcome.known_gates)
        return false;
    return node ? !node->kind->runs_user_code && !node->kind->runs_on_engine
                : phase < count_phases(job);
}

bool phases_are_taken(const struct job *job)
{
    return job->parts->phase == count_phases(job);
}

bool phases_next_is_kernel(const struct job *job)
{
    const struct plan_node *node = node_at(job, job->parts->phase);

    return node && node->kind->runs_user_code;
}

const struct plan_node *phases_next_engine_node(const struct job *job)
{
    const struct plan_node *node = node_at(job, job->parts->phase);

    return node && node->kind->runs_on_engine ? node : NULL;
}

unsigned phases_next_correction(const struct job *job)
{
    const struct plan_node *node = node_at(job, job->parts->phase);

    return node ? node->round : CORRECTION_OF_COPIES;
}

/* The first phase from this one on that has work. A value that is used in place has none, and nor
 * has a phase behind a closed gate. */
static unsigned skip_idle(const struct job *job, unsigned phase)
{
    const uint64_t copied = job->kind == JOB_COPY ? value_bit(VALUE_INPUT) : job->pipeline.copied;

    while (phase < count_phases(job) &&
           ((gates_at(job, phase) & job->parts->outcome.closed_gates) ||
            (!node_at(job, phase) && !(copied & value_bit(value_at(job, phase))))))
        phase++;
    return phase;
}

static bool is_within_phase(const struct job *job)
{
    return job->parts->unit || job->parts->serial_unit;
}

static void move_to_phase(struct job *job, unsigned phase)
{
    job->parts->unit = job->parts->serial_unit = 0;
    job->parts->phase = skip_idle(job, phase);
}

void phases_begin(struct job *job)
{
    job->parts->outcome = (struct outcome){0};
    move_to_phase(job, 0);
}

void phases_pass_gates(struct job *job)
{
    const struct plan *plan = item_plan(job);
    const unsigned phase = job->parts->phase;

    if (!plan->pipeline->gates || phase < FIRST_NODE_PHASE || is_within_phase(job))
        return;
    outcomes_read_gates(job, plan, (unsigned)min_u64(phase - FIRST_NODE_PHASE, plan->node_count));
    move_to_phase(job, phase);
}

void phases_pass_engine_node(struct job *job)
{
    do
        move_to_phase(job, job->parts->phase + 1);
    while (phases_next_engine_node(job) && phases_next_engine_node(job)->shares_run);
}

static struct cut whole_phase(const struct estimator *estimator, const struct job *job,
                              unsigned phase)
{
    const struct plan *plan = item_plan(job);
    const struct plan_node *node = node_at(job, phase);
    struct cut cut = {0};

    if (node) {
        const struct shape in = plan_value_shape(&plan->values[node->in], job->length);

        cut.nodes = 1U << (node - plan->nodes);
        cut.portion.total =
            step_count_units(node->kind, node->options, &in, &plan->values[node->out].shape);
        cut.cost_ns = (uint64_t)estimate_node(estimator, job, node, job->length);
    } else if (job->kind == JOB_COPY) {
        cut.values = value_bit(VALUE_INPUT);
        cut.portion.total = (uint32_t)count_tiles(job->length, RUN_UNIT_BYTES);
        cut.moved_bytes = job->moved_bytes;
    } else {
        cut.values = value_bit(value_at(job, phase));
        cut.moved_bytes = plan_value_size(&plan->values[value_at(job, phase)], job->length);
        cut.portion.total = (uint32_t)count_tiles(cut.moved_bytes, RUN_UNIT_BYTES);
    }
    cut.cost_ns += (uint64_t)estimate_copies(estimator, job, cut.moved_bytes);
    return cut;
}

uint64_t phases_stage_cost(const struct estimator *estimator, const struct job *job)
{
    unsigned phase = job->parts->phase;
    uint64_t cost_ns = 0;

    if (is_within_phase(job) || !(is_built_in(job, phase) || phases_are_taken(job)))
        return UINT64_MAX;
    for (; is_built_in(job, phase); phase = skip_idle(job, phase + 1))
        cost_ns += whole_phase(estimator, job, phase).cost_ns;
    return max_u64(cost_ns, estimator->item_min_ns);
}

/* What is left of the phase is shared out evenly, so that no portion is tiny. */
static struct cut take_portion(struct job *job, struct cut cut, uint64_t slice_ns)
{
    const struct plan_node *node = node_at(job, job->parts->phase);
    /* While `unit` is 0, the job's next cut waits for those before it to end. */
    uint32_t *position =
        node && node->kind->is_serial ? &job->parts->serial_unit : &job->parts->unit;
    const uint32_t first = *position;
    const uint32_t left = cut.portion.total - first;
    const double unit_ns = (double)cut.cost_ns / cut.portion.total;
    const uint32_t units =
        (uint32_t)count_tiles(left, count_tiles((uint64_t)(left * unit_ns), slice_ns));

    cut.portion.first = first;
    cut.portion.end = *position = first + units;
    cut.cost_ns = (uint64_t)(units * unit_ns);
    cut.moved_bytes = cut.moved_bytes / cut.portion.total * units;
    if (units == left)
        move_to_phase(job, job->parts->phase + 1);
    return cut;
}

struct cut phases_take(const struct estimator *estimator, struct job *job, uint64_t slice_ns)
{
    if (phases_are_taken(job))
        return (struct cut){0};

    const bool is_kernel = phases_next_is_kernel(job);
    struct cut cut = whole_phase(estimator, job, job->parts->phase);

    /* As with estimate_cautious_limit, a slice gets no more of work that has proved quick. */
    slice_ns = (uint64_t)ceil((double)slice_ns *
                              fminf(job->corrections->factors[phases_next_correction(job)], 1));
    if (is_within_phase(job) || cut.cost_ns > slice_ns)
        return take_portion(job, cut, slice_ns);
    cut.portion.total = 0;
    move_to_phase(job, job->parts->phase + 1);
    while (!is_kernel && is_built_in(job, job->parts->phase)) {
        const struct cut next = whole_phase(estimator, job, job->parts->phase);

        if (cut.cost_ns + next.cost_ns > slice_ns)
            break;
        cut.nodes |= next.nodes;
        cut.values |= next.values;
        cut.moved_bytes += next.moved_bytes;
        cut.cost_ns += next.cost_ns;
        move_to_phase(job, job->parts->phase + 1);
    }
    return cut;
}

#include "daemon/worker/run/job_plans.h"

#include <inttypes.h>

static enum status read_input_shape(const struct ring_job *entry, const struct extension *extension,
                                    uint64_t length, struct shape *shape, struct error *error)
{
    if (!extension->has_array)
        return shape_of_input(shape, entry->format, entry->width, entry->height, entry->matrix,
                              entry->range, length, error);
    if (entry->format != FORMAT_ARRAY || entry->width || entry->height)
        return failure(
            error, STATUS_BAD_SHAPE,
            "a job with a type and dimensions has the format array, and no width or height");
    return shape_of_array(shape, extension->type, extension->rank, extension->dimensions, error);
}

static enum status note_trial(const struct job *job, const struct shape *input, const char *set,
                              struct error *error)
{
    const struct open_pipeline *open = job->pipeline.open;
    struct plan_trial trial;

    if (!plan_find_trial(&open->pipeline, input, set, &trial))
        return failure_memory(error);
    job->ring->trial_model = open->models[trial.model];
    job->ring->trial_inputs = trial.inputs;
    return STATUS_NEEDS_TRIAL;
}

/* Takes the next set of parameters, if there is one. The plan has one more user afterwards. */
static enum status get_plan(const struct job *job, const struct shape *input,
                            struct parameter_sets *sets, struct plan **plan, struct error *error)
{
    struct open_pipeline *open = job->pipeline.open;
    char set[PARAMETER_TEXT_MAX + 1];
    struct plan *found = NULL;

    set[0] = '\0';
    if ((sets->count && parameter_sets_take(sets, set, error)) ||
        plan_cache_get(&open->plans, &open->pipeline, input, set, &found, error))
        return error->status == STATUS_NEEDS_TRIAL ? note_trial(job, input, set, error)
                                                   : error_status(error);
    found->users++;
    *plan = found;
    return STATUS_OK;
}

/* The items of a stack share their inputs' and outputs' layouts, and one state. */
static enum status check_alike(const struct plan *first, const struct plan *other,
                               struct error *error)
{
    const struct pipeline *pipeline = first->pipeline;
    uint64_t shared = value_bit(VALUE_SECOND);
    char texts[2][SHAPE_TEXT_BYTES];

    for (unsigned i = 0; i < pipeline->result_count; i++)
        shared |= value_bit(pipeline->results[i].value);
    for (unsigned i = 0; i < pipeline->step_count; i++)
        if (pipeline->steps[i].kind->state_bytes)
            shared |= value_bit(pipeline->steps[i].input);
    for (; shared; shared &= shared - 1) {
        const struct shape *wanted = &first->values[__builtin_ctzll(shared)].shape;
        const struct shape *made = &other->values[__builtin_ctzll(shared)].shape;

        if (!shapes_match(wanted, made))
            return failure(
                error, STATUS_BAD_SHAPE,
                "its parameters make %s, and the first item's make %s; a stack's results "
                "and states must be alike, so resize them or send separate jobs",
                shape_text(made, texts[0]), shape_text(wanted, texts[1]));
    }
    return STATUS_OK;
}

static enum status get_item_plans(struct job *job, const struct shape *input,
                                  struct parameter_sets *sets, struct error *error)
{
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers
    struct plan **plans = job->pipeline.item_plans = calloc(job->item_count, sizeof *plans);
    uint32_t largest = 0;
    uint64_t bytes = 0;

    if (!plans)
        return failure_memory(error);
    for (uint32_t i = 0; i < job->item_count; i++) {
        if (get_plan(job, input, sets, &plans[i], error) || check_alike(plans[0], plans[i], error))
            return failure(error, error_status(error), "item %" PRIu32 ": %s", i, error->message);
        largest = plans[i]->op_bytes > plans[largest]->op_bytes ? i : largest;
        bytes += plans[i]->bytes;
        if (bytes > ITEM_PLAN_BYTES_MAX)
            return failure(error, STATUS_LIMIT,
                           "with this pipeline, a stack may have %" PRIu32
                           " items with parameters of their own: split it",
                           i);
    }
    job->plan = plans[largest];
    job->plan->users++;
    return STATUS_OK;
}

enum status job_plans_get(struct job *job, const struct shape *input,
                          const struct extension *extension, struct error *error)
{
    struct parameter_sets sets = extension->parameters;

    return sets.count > 1 ? get_item_plans(job, input, &sets, error)
                          : get_plan(job, input, &sets, &job->plan, error);
}

enum status job_plans_find(struct job *job, const struct ring_job *entry,
                           const struct extension *extension, uint64_t length, struct error *error)
{
    struct shape input;

    if (read_input_shape(entry, extension, length, &input, error) ||
        job_plans_get(job, &input, extension, error))
        return error_status(error);
    job->length = plan_value_size(&job->plan->values[VALUE_INPUT], input.size);
    return STATUS_OK;
}

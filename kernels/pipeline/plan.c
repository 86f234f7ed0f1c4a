#include "kernels/pipeline/plan.h"

#include "kernels/pipeline/model_nodes.h"
#include "kernels/pipeline/parameters.h"
#include "kernels/pipeline/rewrite.h"

#include <string.h>

/* A step with this much more work than output reads its input too often to do so across PCIe. */
#define IN_PLACE_WORK_MAX (4 * MIB)

/* The plan and all of its arrays are one allocation. */
static struct plan *allocate(const struct pipeline *pipeline, const char *parameters,
                             struct option_value **options)
{
    const size_t value_count = VALUE_OF_STEP + pipeline->step_count;
    const size_t text_bytes = strlen(parameters) + 1;
    const size_t bytes = sizeof(struct plan) + pipeline->step_count * sizeof(struct plan_node) +
                         value_count * sizeof(struct plan_value) +
                         pipeline->model_steps * sizeof(struct model_call) +
                         pipeline->option_count * sizeof **options + text_bytes;
    struct plan *plan = malloc(bytes);

    if (!plan)
        return NULL;
    *plan = (struct plan){.users = 1,
                          .length_unit = 1,
                          .bytes = bytes,
                          .pipeline = pipeline,
                          .nodes = (void *)(plan + 1)};
    plan->values = (void *)(plan->nodes + pipeline->step_count);
    memset(plan->values, 0, value_count * sizeof *plan->values);
    plan->calls = (void *)(plan->values + value_count);
    *options = (void *)(plan->calls + pipeline->model_steps);
    plan->parameters = memcpy(*options + pipeline->option_count, parameters, text_bytes);
    return plan;
}

/* Makes a node of each step, and works out the shape of its value. */
static enum status add_nodes(struct plan *plan, const struct option_value *options,
                             struct error *error)
{
    const struct pipeline *pipeline = plan->pipeline;
    struct model_call *call = plan->calls;

    plan->values[VALUE_INPUT].shape = plan->input;
    for (uint8_t i = 0; i < (uint8_t)pipeline->step_count; i++) {
        const struct step *step = &pipeline->steps[i];
        const struct step_spec *spec = step->kind->spec;
        const struct shape *in = &plan->values[step->input].shape;
        struct plan_node *node = &plan->nodes[plan->node_count++];
        struct plan_value *out = &plan->values[VALUE_OF_STEP + i];

        *node = (struct plan_node){.kind = step->kind,
                                   .options = options + step->first_option,
                                   .id = step->id,
                                   .round = i,
                                   .in = step->input,
                                   .out = VALUE_OF_STEP + i};
        out->is_record = spec->fields;
        out->shape =
            spec->fields ? shape_make_run(spec->record_format, record_bytes(spec->fields)) : *in;
        if (step->kind->shape && step->kind->shape(node->options, in, &out->shape, error))
            return error_status(error);
        if (step->kind->variant) {
            node->id = step->kind->variant(node->options);
            node->kind = step_kinds[node->id];
        }
        if (step->kind->runs_model && model_node_make(plan, step, call++, error))
            return error_status(error);
        if (step->kind->takes_second)
            plan->values[VALUE_SECOND].shape = shape_make_run(FORMAT_F32, in->size);
    }
    return STATUS_OK;
}

/* Adds what a node asks of a value that it reads or writes. */
static void add_use(struct plan *plan, unsigned index, const struct step_kind *kind, bool is_read)
{
    struct plan_value *value = &plan->values[index];
    const uint8_t element_bytes =
        is_read && kind->reads_floats ? sizeof(float) : type_infos[value->shape.type].bytes;

    value->in_place_bytes = value->alignment ? min_u64(value->in_place_bytes, kind->in_place_bytes)
                                             : kind->in_place_bytes;
    value->alignment = (uint8_t)max_u64(max_u64(value->alignment, kind->alignment), element_bytes);
    value->is_for_engine |= kind->runs_on_engine;
    value->must_be_packed |= is_read ? kind->needs_packed_input : kind->needs_packed_output;
    value->follows_length =
        value->shape.size == ANY_LENGTH || (plan->pipeline->streams && !value->is_record);
    if (value->follows_length)
        plan->length_unit = (uint8_t)max_u64(plan->length_unit, element_bytes);
}

static void count_work(const struct plan *plan, struct plan_node *node)
{
    const struct plan_value *in = &plan->values[node->in];
    const struct plan_value *out = &plan->values[node->out];

    node->follows_length = (out->is_record ? in : out)->follows_length;
    node->work = node->kind->work ? node->kind->work(node->options, &in->shape, &out->shape)
                                  : (out->is_record ? in : out)->shape.size;
}

static void add_up_nodes(struct plan *plan)
{
    unsigned input_readers = 0;

    for (struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        const struct step_kind *kind = node->kind;

        add_use(plan, node->in, kind, true);
        add_use(plan, node->out, kind, false);
        if (kind->takes_second)
            add_use(plan, VALUE_SECOND, kind, true);
        count_work(plan, node);
        if (!node->follows_length &&
            node->work > IN_PLACE_WORK_MAX + 2 * plan->values[node->out].shape.size)
            plan->values[node->in].in_place_bytes = 0;
        input_readers += node->in == VALUE_INPUT;
        plan->intermediates |= value_bit(node->out);
        plan->values[node->out].partial_at = plan->partial_words;
        plan->op_bytes += kind->code.op_size;
        plan->partial_words += kind->partial_words;
        node->state_at = plan->state_bytes;
        plan->state_bytes +=
            round_up(kind->state_bytes * plan->values[node->in].shape.size, SCRATCH_ALIGNMENT);
    }
    /* An input that is used in place crosses PCIe once for each reader. */
    plan->values[VALUE_INPUT].in_place_bytes /= max_u64(input_readers, 1);
    plan->input_has_one_reader = input_readers == 1;
    for (uint8_t i = 0; i < (uint8_t)plan->pipeline->result_count; i++) {
        plan->values[plan->pipeline->results[i].value].result = i;
        plan->intermediates &= ~value_bit(plan->pipeline->results[i].value);
    }
}

static uint8_t find_free_slot(struct plan *plan, uint64_t taken)
{
    const unsigned slot = (unsigned)__builtin_ctzll(~taken);

    plan->slot_count = (uint8_t)max_u64(plan->slot_count, slot + 1);
    return (uint8_t)slot;
}

static void take_slot(struct plan *plan, unsigned value, uint64_t *taken)
{
    plan->values[value].slot = find_free_slot(plan, *taken);
    *taken |= UINT64_C(1) << plan->values[value].slot;
}

static void add_workspace(struct plan *plan, struct plan_node *node, uint64_t taken)
{
    node->workspace_bytes =
        round_up(node->kind->workspace_bytes(node->options, &plan->values[node->in].shape),
                 SCRATCH_ALIGNMENT);
    node->workspace_slot = find_free_slot(plan, taken);
    plan->has_workspace = true;
}

/* Inputs and results get slots too, for the jobs that must copy them. An input holds its slot from
 * the start, and a result to the end. So a plain chain uses two slots in turn. */
static void assign_slots(struct plan *plan)
{
    uint8_t last_reader[VALUES_MAX] = {0};
    uint64_t taken = 0;

    for (uint8_t i = 0; i < plan->node_count; i++)
        last_reader[plan->nodes[i].in] = i;
    take_slot(plan, VALUE_INPUT, &taken);
    if (plan->pipeline->takes_second)
        take_slot(plan, VALUE_SECOND, &taken);
    for (uint8_t i = 0; i < plan->node_count; i++) {
        struct plan_node *node = &plan->nodes[i];

        if (!plan->values[node->out].is_record)
            take_slot(plan, node->out, &taken);
        if (node->kind->workspace_bytes)
            add_workspace(plan, node, taken);
        if (last_reader[node->in] == i)
            taken &= ~(UINT64_C(1) << plan->values[node->in].slot);
        if (node->kind->takes_second)
            taken &= ~(UINT64_C(1) << plan->values[VALUE_SECOND].slot);
    }
}

static enum status make_nodes(struct plan *plan, const struct shape *input,
                              struct option_value *options, struct error *error)
{
    plan->input = *input;
    if (parameters_apply(plan->pipeline, plan->parameters, options, error) ||
        model_nodes_check_arrays(plan, error))
        return error_status(error);
    return add_nodes(plan, options, error);
}

bool plan_find_trial(const struct pipeline *pipeline, const struct shape *input,
                     const char *parameters, struct plan_trial *trial)
{
    struct option_value *options = NULL;
    struct plan *plan = allocate(pipeline, parameters, &options);
    struct error error;
    const bool is_needed = plan && make_nodes(plan, input, options, &error) == STATUS_NEEDS_TRIAL;
    const struct model_call *call = is_needed ? plan->nodes[plan->node_count - 1].call : NULL;

    if (call)
        *trial = (struct plan_trial){call->model, call->shapes};
    free(plan);
    return call != NULL;
}

enum status plan_compile(const struct pipeline *pipeline, const struct shape *input,
                         const char *parameters, struct plan **compiled, struct error *error)
{
    struct option_value *options = NULL;
    struct plan *plan = allocate(pipeline, parameters, &options);

    if (!plan)
        return failure_memory(error);
    if (make_nodes(plan, input, options, error)) {
        free(plan);
        return error_status(error);
    }
    if (pipeline->decodes)
        plan->values[VALUE_INPUT].shape = shape_make_run(FORMAT_BYTES, ANY_LENGTH);
    plan_rewrite(plan);
    add_up_nodes(plan);
    assign_slots(plan);
    plan->allows_direct_jobs = input->size == ANY_LENGTH && pipeline->step_count == 1 &&
                               !pipeline->takes_second && !plan->values[VALUE_OF_STEP].shape.width;
    *compiled = plan;
    return STATUS_OK;
}

struct shape plan_value_shape(const struct plan_value *value, uint64_t length)
{
    return value->shape.size == ANY_LENGTH ? shape_make_run(value->shape.format, length)
                                           : value->shape;
}

/* Returns how much the slot had to grow to hold that many bytes. */
static uint64_t grow_slot(uint64_t *slot_bytes, uint64_t bytes)
{
    const uint64_t growth = bytes - min_u64(bytes, *slot_bytes);

    *slot_bytes += growth;
    return growth;
}

uint64_t plan_slots(const struct plan *plan, uint64_t in_scratch, uint64_t length,
                    uint64_t slot_bytes[VALUES_MAX])
{
    uint64_t total = 0;

    memset(slot_bytes, 0, plan->slot_count * sizeof *slot_bytes);
    for (; in_scratch; in_scratch &= in_scratch - 1) {
        const struct plan_value *value = &plan->values[__builtin_ctzll(in_scratch)];

        total += grow_slot(&slot_bytes[value->slot],
                           round_up(plan_value_size(value, length), SCRATCH_ALIGNMENT));
    }
    for (unsigned i = 0; plan->has_workspace && i < plan->node_count; i++)
        total +=
            grow_slot(&slot_bytes[plan->nodes[i].workspace_slot], plan->nodes[i].workspace_bytes);
    return total;
}

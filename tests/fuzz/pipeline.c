/* A pipeline's text, and after a NUL a job's parameters. What parses is compiled for each format,
 * and a plain chain is run if it is small. */
#include "kernels/pipeline/plan.h"

#include "tests/fuzz/fuzz.h"
#include "tests/support/reference.h"

/* Follows the nodes with a note of which value each slot holds. No node may find its input gone. */
static void check_slots(const struct plan *plan)
{
    uint8_t holders[VALUES_MAX] = {0};

    if (plan->pipeline->takes_second)
        holders[plan->values[VALUE_SECOND].slot] = VALUE_SECOND;
    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count;
         node++) {
        if (!plan->values[node->out].is_record)
            holders[plan->values[node->out].slot] = node->out;
        require(holders[plan->values[node->in].slot] == node->in);
        require(!node->kind->takes_second ||
                holders[plan->values[VALUE_SECOND].slot] == VALUE_SECOND);
    }
    for (unsigned i = 0; i < plan->pipeline->result_count; i++) {
        const uint8_t result = plan->pipeline->results[i].value;

        require(plan->values[result].is_record || holders[plan->values[result].slot] == result);
    }
}

static void try_format(const struct pipeline *pipeline, const char *text, const char *parameters,
                       enum format format)
{
    static const uint64_t pixels[7 * 5 * 3];
    const uint32_t width = format_infos[format].family == FAMILY_BYTES ? 0 : 7;
    bool runs = !pipeline->kernel_steps && !pipeline->uses_engine && !pipeline->parameter_count &&
                pipeline->result_count == 1;
    struct plan *plan = NULL;
    struct shape in;
    struct shape out;
    struct error error;

    if ((format == FORMAT_ARRAY
             ? shape_of_array(&in, (uint32_t)strlen(text) % TYPE_COUNT, 2, (uint64_t[]){3, 5},
                              &error)
             : shape_of_input(&in, format, width, width ? 5 : 0, 0, 0, 24, &error)) ||
        plan_compile(pipeline, &in, parameters, &plan, &error)) {
        require_sound(&error);
        return;
    }
    check_slots(plan);
    for (unsigned i = 0; i < VALUE_OF_STEP + pipeline->step_count; i++)
        runs &= plan->values[i].shape.size <= 4 * KIB;

    uint8_t *output = runs ? reference_run(text, &in, (const uint8_t *)pixels, &out) : NULL;
    require(output || !runs);
    free(output);
    plan_release(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 2, 1);
    struct pipeline pipeline;
    struct error error;

    require(text);
    memcpy(text, data, size);
    if (pipeline_parse(&pipeline, text, &error))
        require_sound(&error);
    for (int format = 0; pipeline.step_count && format < FORMAT_COUNT; format++)
        try_format(&pipeline, text, text + strlen(text) + 1, (enum format)format);
    pipeline_clear(&pipeline);
    free(text);
    return 0;
}

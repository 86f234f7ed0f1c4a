#include "kernels/pipeline/model_nodes.h"

#include "kernels/steps/model/model.h"

#include <string.h>

static bool has_named_arrays(const char *set)
{
    return *set == NAMED_ARRAY_MARK || strstr(set, (const char[]){'\n', NAMED_ARRAY_MARK, '\0'});
}

enum status model_nodes_check_arrays(const struct plan *plan, struct error *error)
{
    const struct pipeline *pipeline = plan->pipeline;

    if (!has_named_arrays(plan->parameters))
        return STATUS_OK;
    for (const struct step *step = pipeline->steps; step < pipeline->steps + pipeline->step_count;
         step++)
        if (step->input == VALUE_INPUT && !step->kind->runs_model)
            return failure(error, STATUS_BAD_ARGUMENT,
                           "the item is several named arrays, which only a model takes, and not %s",
                           step->kind->spec->name);
    if (plan->input.format != FORMAT_BYTES)
        return failure(error, STATUS_BAD_SHAPE, "an item of named arrays has the format bytes");
    return STATUS_OK;
}

/* Whether the nodes before this one are making a run that has this node's output to spare. */
static bool can_share_run(const struct plan *plan, const struct plan_node *node)
{
    for (const struct plan_node *other = node; other-- > plan->nodes;) {
        if (!other->call || other->in != node->in || other->call->model != node->call->model ||
            pipeline_gates_of(plan->pipeline, other->out) !=
                pipeline_gates_of(plan->pipeline, node->out) ||
            other->call->output_index == node->call->output_index ||
            other->call->items_max != node->call->items_max ||
            other->call->shapes.has_batch_axis != node->call->shapes.has_batch_axis)
            return false;
        if (!other->shares_run)
            return true;
    }
    return false;
}

/* A detector's boxes are in the pixels of the picture that it was given. */
static void keep_source(struct shape *out, const struct shape *in)
{
    step_keep_source(out, in);
    out->picture = in->picture;
    out->is_from_model = true;
}

enum status model_node_make(struct plan *plan, const struct step *step, struct model_call *call,
                            struct error *error)
{
    const struct pipeline_model *model = &plan->pipeline->models[step->model];
    struct plan_node *node = &plan->nodes[plan->node_count - 1];
    struct named_arrays arrays;
    const struct match_request request = {
        .model_name = model->name,
        .output_name =
            node->options[MODEL_OUTPUT].is_given ? node->options[MODEL_OUTPUT].name : NULL,
        .in = &plan->values[node->in].shape,
        .arrays = node->in == VALUE_INPUT && has_named_arrays(plan->parameters) ? &arrays : NULL};

    if (!model->facts)
        return failure(error, STATUS_BAD_PIPELINE, "there is no model \"%.40s\"", model->name);
    if (request.arrays && named_arrays_read(&arrays, plan->parameters, request.in->size, error))
        return error_status(error);

    const enum status status =
        model_match(model->facts, &request, call, &plan->values[node->out].shape, error);
    keep_source(&plan->values[node->out].shape, request.in);
    call->model = step->model;
    node->call = call;
    node->shares_run = !status && can_share_run(plan, node);
    return status;
}

#include "daemon/worker/run/outcomes.h"

#include "proto/extension.h"

#include <inttypes.h>
#include <string.h>

static uint64_t count_layout_rows(const struct job *job)
{
    const uint64_t row_bytes = job->plan->pipeline->result_count * sizeof(struct ring_layout);

    return job->pipeline.layouts_ref
               ? job->memory.refs[job->pipeline.layouts_ref].extent / row_bytes
               : 0;
}

enum status outcomes_check_job(const struct job *job, struct error *error)
{
    const struct pipeline *pipeline = job->plan->pipeline;
    bool needs_layouts = false;

    if (job->flags & RING_PIECE_FLAGS)
        return failure(error, STATUS_BAD_REQUEST,
                       "a pipeline with when or encode takes whole items, not pieces");
    for (unsigned i = 0; i < pipeline->result_count; i++)
        needs_layouts |=
            pipeline_result_varies(pipeline, i) && !pipeline_result_kind(pipeline, i)->spec->fields;
    return needs_layouts ? layouts_check_room(pipeline->result_count, job->item_count,
                                              count_layout_rows(job), error)
                         : STATUS_OK;
}

void outcomes_read_gates(struct job *job, const struct plan *plan, unsigned node_count)
{
    struct outcome *outcome = &job->parts->outcome;
    uint64_t record[PARTIAL_WORDS_MAX];

    for (const struct plan_node *node = plan->nodes; node < plan->nodes + node_count; node++) {
        const uint32_t gate = 1U << (node->out - VALUE_OF_STEP);

        if (!(gate & plan->pipeline->gates & ~outcome->known_gates))
            continue;
        node->kind->finish(job->parts->partial + plan->values[node->out].partial_at, record);
        outcome->known_gates |= gate;
        outcome->closed_gates |= record[0] ? 0 : gate;
    }
}

static struct ring_layout layout_of_result(const struct job *job, const struct plan *plan,
                                           unsigned index)
{
    const struct outcome *outcome = &job->parts->outcome;
    const struct pipeline_result *result = &plan->pipeline->results[index];
    const struct shape *shape = &plan->values[result->value].shape;
    struct ring_layout layout = layout_of_shape(shape);

    if (result->gates & outcome->closed_gates)
        layout = (struct ring_layout){.format = layout.format,
                                      .type = layout.type,
                                      .rank = layout.rank,
                                      .flags = LAYOUT_SKIPPED};
    else if (pipeline_result_kind(plan->pipeline, index)->encodes)
        layout.size = layout.dimensions[0] = outcome->file_bytes[index];
    layout.capacity = shape->size;
    return layout;
}

void outcomes_end_item(struct job *job, uint32_t item)
{
    const struct plan *plan = job_plan_of(job, item);
    const unsigned count = plan->pipeline->result_count;

    outcomes_read_gates(job, plan, plan->node_count);
    if (item == 0)
        job->parts->first_layout = layout_of_result(job, plan, 0);
    if (item >= count_layout_rows(job))
        return;

    uint8_t *row = ref_address(&job->memory.refs[job->pipeline.layouts_ref]) +
                   (uint64_t)item * count * sizeof(struct ring_layout);
    for (unsigned i = 0; i < count; i++) {
        const struct ring_layout layout = layout_of_result(job, plan, i);

        memcpy(row + i * sizeof layout, &layout, sizeof layout);
    }
}

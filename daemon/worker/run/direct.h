/* Small jobs come by the million, so the commonest kind of them has a short path.
 *
 * A direct job is one run of bytes for a plan of one step, which uses the input and any output
 * where they lie in pinned host memory. The general path in prepare.c makes the same job of such an
 * entry, in three times as many instructions, and only that path reports errors. */
#ifndef DAEMON_WORKER_RUN_DIRECT_H
#define DAEMON_WORKER_RUN_DIRECT_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"

/* Refers to the first `size` bytes of the span, if the step can use them in place. */
static inline bool direct_bind(const struct resource_table *resources, const struct ring_span *span,
                               const struct plan_value *value, uint64_t size,
                               struct memory_ref *ref)
{
    struct region *region = handle_find(&resources->regions, span->region);

    *ref = (struct memory_ref){region, span->offset, size, size, size, 0};
    return region && region->usable && region->device && span_fits(span, region->size) &&
           !span->pitch && size && size <= min_u64(span->size, value->in_place_bytes) &&
           (span->offset & (value->alignment - 1U)) == 0;
}

static inline bool direct_bind_output(struct job *job, const struct ring_job *entry,
                                      const struct plan *plan,
                                      const struct resource_table *resources)
{
    const struct plan_value *value = &plan->values[VALUE_OF_STEP];
    const uint64_t size = plan_value_size(value, job->length);

    job->moved_bytes += size;
    return direct_bind(resources, &entry->spans[1], value, size, &job->own_refs[1]) &&
           !refs_overlap(&job->own_refs[0], &job->own_refs[1]);
}

/* Fills in the job's plan, memory and placement. It returns false, having taken nothing, if the job
 * is not direct. */
static inline bool direct_prepare(struct job *job, const struct ring_job *entry,
                                  const struct resource_table *resources)
{
    struct open_pipeline *open = handle_find(&resources->pipelines, entry->pipeline);
    const uint64_t length = entry->spans[0].size;
    struct plan *plan = open ? plan_cache_find_run(&open->plans, entry->format, length) : NULL;

    if (!plan || !plan->allows_direct_jobs)
        return false;

    const bool has_output = !open->pipeline.fits_ring_result;
    job->length = job->moved_bytes = length;
    if ((entry->flags | entry->width | entry->height | entry->matrix | entry->range |
         entry->second_spans) ||
        entry->input_spans != 1 || entry->output_spans != has_output ||
        !direct_bind(resources, entry->spans, &plan->values[VALUE_INPUT], length, job->own_refs) ||
        (has_output && !direct_bind_output(job, entry, plan, resources)))
        return false;
    plan->users++;
    job->plan = plan;
    job->piece_factor = 0;
    job->corrections = &open->corrections;
    job->lane_class = open->pipeline.kernel_steps ? LANE_USER : LANE_LIGHT;
    job->memory = (struct memory_demand){.refs = job->own_refs, .ref_count = 1 + has_output};
    job->pipeline = (struct pipeline_job){.open = open,
                                          .input_is_packed = true,
                                          .record_in_ring = !has_output,
                                          .first_result_ref = has_output};
    job->is_direct = true;
    return true;
}

#endif

#include "daemon/worker/run/job_template.h"

#include <string.h>

/* The part of an entry from its width to its flags describes the picture, and counts the spans. */
#define DESCRIPTION_AT offsetof(struct ring_job, width)
#define DESCRIPTION_BYTES (offsetof(struct ring_job, cancelled) - DESCRIPTION_AT)

enum memory_kind {
    IN_SLAB,
    IN_PINNED_REGION,
    IN_UNPINNED_REGION,
};

struct kept_span {
    uint64_t size;
    uint64_t pitch;
    enum memory_kind memory;
};

struct job_template {
    uint8_t description[DESCRIPTION_BYTES];
    struct kept_span input;
    struct kept_span output; /* if the job has a reference for it */
    struct job job;          /* It holds its plan, but its regions may have gone. */
};

static enum memory_kind memory_kind_of(const struct region *region)
{
    return region->is_slab ? IN_SLAB : region->device ? IN_PINNED_REGION : IN_UNPINNED_REGION;
}

static struct kept_span keep_span(const struct ring_span *span, const struct memory_ref *ref)
{
    return (struct kept_span){span->size, span->pitch, memory_kind_of(ref->region)};
}

static inline void copy_job(struct job *to, const struct job *from)
{
    to->plan = from->plan;
    to->corrections = from->corrections;
    to->length = from->length;
    to->moved_bytes = from->moved_bytes;
    to->lane_class = from->lane_class;
    to->piece_factor = from->piece_factor;
    to->pipeline = from->pipeline;
    to->memory = from->memory;
    to->memory.refs = to->own_refs;
    for (unsigned i = 0; i < from->memory.ref_count; i++)
        to->own_refs[i] = from->own_refs[i];
}

/* A template has one picture in one span, at most one output, and no seed or second input. */
static bool can_be_template(const struct job *job, const struct ring_job *entry)
{
    const unsigned output = job->pipeline.first_result_ref;

    return !entry->flags && entry->width && entry->input_spans == 1 &&
           !job->plan->pipeline->takes_second && !job->plan->pipeline->random_steps &&
           (!output || job->own_refs[output].extent);
}

void job_template_keep(const struct job *job, const struct ring_job *entry)
{
    if (!can_be_template(job, entry))
        return;

    struct open_pipeline *open = job->pipeline.open;
    const unsigned output = job->pipeline.first_result_ref;

    /* Without memory for a template, jobs take the general path. */
    if (!open->job_template && !(open->job_template = calloc(1, sizeof *open->job_template)))
        return;

    struct job_template *kept = open->job_template;
    job->plan->users++;
    plan_release(kept->job.plan);
    copy_job(&kept->job, job);
    memcpy(kept->description, (const uint8_t *)entry + DESCRIPTION_AT, DESCRIPTION_BYTES);
    kept->input = keep_span(&entry->spans[0], &job->own_refs[0]);
    if (output)
        kept->output = keep_span(&entry->spans[1], &job->own_refs[output]);
}

/* Moves a value's `count` references from the template's span to the new one. It fails unless the
 * value would be bound and placed in the same way there. */
static inline bool move_refs(struct memory_ref *refs, unsigned count,
                             const struct plan_value *value, const struct kept_span *kept,
                             const struct ring_span *span, const struct resource_table *resources)
{
    struct memory_ref bound;
    struct error unused;

    if (span->size != kept->size || span->pitch != kept->pitch ||
        bind_span(resources, span, "span", &bound, &unused))
        return false;

    const uint64_t distance = bound.offset - refs[0].offset;
    for (unsigned i = 0; i < count; i++) {
        refs[i].region = bound.region;
        refs[i].offset += distance;
    }
    return memory_kind_of(bound.region) == kept->memory &&
           (distance & (value->alignment - 1U)) == 0;
}

static bool move_output(struct job *job, const struct job_template *kept,
                        const struct ring_span *span, const struct resource_table *resources)
{
    const struct plan *plan = job->plan;
    struct memory_ref *output = &job->own_refs[job->pipeline.first_result_ref];

    if (!move_refs(output, 1, &plan->values[plan->pipeline->results[0].value], &kept->output, span,
                   resources))
        return false;
    output->written = output->region->is_slab ? span->region : 0;
    for (const struct memory_ref *ref = job->own_refs; ref < output; ref++)
        if (refs_overlap(output, ref))
            return false;
    return true;
}

bool job_template_apply(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources)
{
    const struct open_pipeline *open = handle_find(&resources->pipelines, entry->pipeline);
    const struct job_template *kept = open ? open->job_template : NULL;

    if (!kept ||
        memcmp(kept->description, (const uint8_t *)entry + DESCRIPTION_AT, DESCRIPTION_BYTES) != 0)
        return false;
    copy_job(job, &kept->job);
    if (!move_refs(job->own_refs, format_infos[entry->format].planes,
                   &job->plan->values[VALUE_INPUT], &kept->input, &entry->spans[0], resources) ||
        (job->pipeline.first_result_ref && !move_output(job, kept, &entry->spans[1], resources)))
        return false;
    job->plan->users++;
    return true;
}

void job_template_free(struct job_template *kept)
{
    if (kept)
        plan_release(kept->job.plan);
    free(kept);
}

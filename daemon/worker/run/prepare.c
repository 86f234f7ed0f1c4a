#include "daemon/worker/run/prepare.h"

#include "daemon/worker/run/direct.h"
#include "daemon/worker/run/image_file.h"
#include "daemon/worker/run/job_plans.h"
#include "daemon/worker/run/job_template.h"
#include "daemon/worker/run/launch.h"
#include "daemon/worker/run/outcomes.h"
#include "daemon/worker/run/placement.h"
#include "daemon/worker/run/video_job.h"

#include <inttypes.h>

static enum status check_entry(const struct ring_job *entry, struct error *error)
{
    if (entry->flags & ~RING_KNOWN_FLAGS)
        return failure(error, STATUS_BAD_REQUEST,
                       "the job sets reserved flags: it may need a later daemon");
    if (entry->input_spans < 1 || entry->input_spans > PLANES_MAX || entry->output_spans > 1 ||
        entry->second_spans > 1)
        return failure(
            error, STATUS_BAD_REQUEST,
            "the job has %u input, %u output and %u second spans; the limits are 1 to %u, 1 and 1",
            entry->input_spans, entry->output_spans, entry->second_spans, PLANES_MAX);
    return STATUS_OK;
}

static enum status bind_input(struct job *job, const struct ring_job *entry,
                              const struct shape *shape, const struct resource_table *resources,
                              struct error *error)
{
    const struct format_info *info = &format_infos[shape->format];
    const struct ring_span *span = entry->spans;
    uint64_t needed = 0;

    job->memory.ref_count = info->planes;
    if (entry->input_spans != 1 && entry->input_spans != info->planes)
        return failure(error, STATUS_BAD_SHAPE, "the input has %u planes, but %s has %u",
                       entry->input_spans, info->name, info->planes);
    if (shape->width)
        return bind_pictures(resources, span, entry->input_spans, shape, job->item_count,
                             job->memory.refs, error);
    if (span->pitch)
        return failure(
            error, STATUS_BAD_SHAPE,
            "plain bytes have no pitch, and nor do arrays: describe rows as a gray image");
    if (__builtin_mul_overflow(job->length, job->item_count, &needed) || span->size != needed)
        return failure(error, STATUS_BAD_SHAPE,
                       "the input is %" PRIu64 " bytes, which is not %" PRIu32
                       " item%s of %" PRIu64,
                       span->size, job->item_count, job->item_count == 1 ? "" : "s", job->length);
    return bind_runs(resources, span, job->length, "input", job->memory.refs, error);
}

static enum status bind_second(struct job *job, const struct ring_job *entry,
                               const struct resource_table *resources, struct error *error)
{
    static const struct ring_span none;
    const struct ring_span *span =
        entry->second_spans ? &entry->spans[entry->input_spans + entry->output_spans] : &none;

    if (!job->plan->pipeline->takes_second)
        return failure(error, STATUS_BAD_SHAPE,
                       "the job has a second input, which only add and mul take");

    const uint64_t length = plan_value_size(&job->plan->values[VALUE_SECOND], job->length);
    const uint64_t size = plane_extent((struct plane){length, job->item_count}, length);
    if (span->size != size || (size && span->pitch))
        return failure(error, STATUS_BAD_SHAPE,
                       "the second input must be %" PRIu64
                       " bytes, as the first is, with no pitch; it is %" PRIu64,
                       size, span->size);
    job->pipeline.second_ref = job->memory.ref_count++;
    return bind_runs(resources, size ? span : &none, length, "second input",
                     &job->memory.refs[job->pipeline.second_ref], error);
}

/* The job's last reference is one that the daemon writes. */
static enum status check_apart(const struct job *job, struct error *error)
{
    const unsigned last = job->memory.ref_count - 1U;
    const unsigned first_output = job->kind == JOB_PIPELINE ? job->pipeline.first_result_ref : last;

    for (unsigned i = 0; i < last; i++)
        if (refs_overlap(&job->memory.refs[last], &job->memory.refs[i]))
            return failure(error, STATUS_OVERLAP,
                           "the output overlaps %s: give it memory of its own",
                           first_output && i >= first_output ? "another output" : "the input");
    return STATUS_OK;
}

static enum status bind_results(struct job *job, const struct ring_job *entry,
                                const struct extension *extension,
                                const struct resource_table *resources, struct error *error)
{
    const struct pipeline *pipeline = job->plan->pipeline;
    const struct ring_span *spans = extension->output_count ? extension->outputs
                                    : entry->output_spans   ? &entry->spans[entry->input_spans]
                                                            : NULL;
    const unsigned given = extension->output_count + entry->output_spans;

    if (given != pipeline->result_count && (given || pipeline->result_count > 1))
        return failure(
            error, STATUS_BAD_SHAPE,
            "the pipeline has %u result%s, and the job has %u output%s: give one for each",
            pipeline->result_count, pipeline->result_count == 1 ? "" : "s", given,
            given == 1 ? "" : "s");
    if (extension->output_count && entry->output_spans)
        return failure(error, STATUS_BAD_REQUEST,
                       "the job has outputs both in its entry and in its extension block");
    job->pipeline.first_result_ref = job->memory.ref_count;
    for (unsigned i = 0; i < pipeline->result_count; i++) {
        const struct pipeline_result *result = &pipeline->results[i];
        const struct shape shape = plan_value_shape(&job->plan->values[result->value], job->length);

        if (bind_output(resources, spans ? &spans[i] : NULL, &shape, job->item_count,
                        &job->memory.refs[job->memory.ref_count++], error) ||
            check_apart(job, error))
            return result->name ? failure(error, error_status(error), "for [%s], %s", result->name,
                                          error->message)
                                : error_status(error);
    }
    return STATUS_OK;
}

static enum status bind_layouts(struct job *job, const struct ring_span *span,
                                const struct resource_table *resources, struct error *error)
{
    const uint64_t least = job->plan->pipeline->result_count * sizeof(struct ring_layout);
    struct memory_ref *ref = &job->memory.refs[job->memory.ref_count];

    job->pipeline.layouts_ref = job->memory.ref_count++;
    if (bind_span(resources, span, "room for layouts", ref, error))
        return error_status(error);
    if (ref->region->is_slab || span->size < least)
        return failure(error, STATUS_BAD_REQUEST,
                       "the room for layouts must be at least %" PRIu64 " bytes of a region",
                       least);
    return check_apart(job, error);
}

static enum status find_plan(struct job *job, const struct ring_job *entry,
                             const struct extension *extension, struct error *error)
{
    const uint64_t length = entry->spans[0].size / (extension->stack ? extension->stack : 1);
    struct plan *plan = plan_cache_find_run(&job->pipeline.open->plans, entry->format, length);

    if (!plan || entry->width || entry->height || entry->matrix || entry->range ||
        extension->has_array || extension->parameters.count)
        return job_plans_find(job, entry, extension, length, error);
    plan->users++;
    job->plan = plan;
    job->length = length;
    return STATUS_OK;
}

/* Finds the job's plan too, since that depends on the input. */
static enum status prepare_input(struct job *job, const struct ring_job *entry,
                                 const struct extension *extension,
                                 const struct resource_table *resources, struct error *error)
{
    const struct pipeline *pipeline = &job->pipeline.open->pipeline;

    if (pipeline->video_step || extension->has_packet)
        return video_job_prepare(job, entry, extension, resources, error);
    if (pipeline->decodes)
        return image_file_prepare(job, entry, extension, resources, error);
    return find_plan(job, entry, extension, error)
               ? error_status(error)
               : bind_input(job, entry, &job->plan->input, resources, error);
}

/* The journal outlives the worker, so a job that gives no seed gets the same one when it is rerun.
 */
static struct seed seed_of(const struct job *job, const struct extension *extension)
{
    return extension->has_seed
               ? extension->seed
               : (struct seed){draws_combine(job->ring->journal->seed, job_position(job)), 0};
}

static enum status prepare_pipeline(struct job *job, const struct ring_job *entry,
                                    const struct extension *extension,
                                    const struct resource_table *resources, struct error *error)
{
    struct pipeline_job *own = &job->pipeline;
    const struct pipeline *pipeline = &own->open->pipeline;

    if (prepare_input(job, entry, extension, resources, error) ||
        ((pipeline->takes_second || entry->second_spans) &&
         bind_second(job, entry, resources, error)))
        return error_status(error);
    if (pipeline->random_steps)
        own->seed = seed_of(job, extension);
    if (pipeline->keeps_state) {
        own->state_ref = job->memory.ref_count++;
        job->memory.refs[own->state_ref] = (struct memory_ref){.region = &empty_region};
    }
    own->record_in_ring =
        pipeline->fits_ring_result && !extension->stack && !extension->output_count;
    if ((!own->record_in_ring && bind_results(job, entry, extension, resources, error)) ||
        (extension->layouts.size && bind_layouts(job, &extension->layouts, resources, error)) ||
        (pipeline->results_vary && outcomes_check_job(job, error)))
        return error_status(error);
    placement_decide(job);
    return STATUS_OK;
}

/* A worker that runs the job again reads the block again, so the job must not write over it. */
static enum status check_block_is_kept(const struct job *job, const struct memory_ref *block,
                                       struct error *error)
{
    const struct pipeline_job *own = &job->pipeline;
    const unsigned first_output = own->first_result_ref ? own->first_result_ref : own->layouts_ref;

    for (unsigned i = first_output; first_output && i < job->memory.ref_count; i++)
        if (refs_overlap(&job->memory.refs[i], block))
            return failure(error, STATUS_OVERLAP,
                           "the output overlaps the extension block: give it memory of its own");
    return STATUS_OK;
}

static enum status prepare_extended(struct job *job, const struct ring_job *entry,
                                    const struct resource_table *resources, struct error *error)
{
    struct extension extension;
    struct memory_ref block;

    if (bind_extension(resources, entry, &block, &extension, error))
        return error_status(error);
    if (extension.stack && (entry->flags & RING_PIECE_FLAGS))
        return failure(error, STATUS_BAD_REQUEST, "a stack has whole items, not pieces");
    job->block_region = block.region->handle;
    job->item_count = (uint32_t)max_u64(extension.stack, 1);
    if (extension.output_count > 1 &&
        !(job->memory.refs = malloc(JOB_REFS_MAX * sizeof *job->memory.refs)))
        return failure_memory(error);
    if (prepare_pipeline(job, entry, &extension, resources, error))
        return error_status(error);
    return check_block_is_kept(job, &block, error);
}

static enum status prepare_copy(struct job *job, const struct ring_job *entry,
                                const struct resource_table *resources, struct error *error)
{
    struct memory_ref *refs = job->memory.refs;
    struct shape shape;

    job->kind = JOB_COPY;
    job->length = entry->spans[0].size;
    if (check_entry(entry, error))
        return error_status(error);
    if (entry->format != FORMAT_BYTES || entry->pipeline || (entry->flags & RING_EXTENDED))
        return failure(error, STATUS_BAD_REQUEST,
                       "a copy is of plain bytes, and has no pipeline or extension block");
    if (shape_of_input(&shape, FORMAT_BYTES, entry->width, entry->height, entry->matrix,
                       entry->range, job->length, error) ||
        bind_input(job, entry, &shape, resources, error) ||
        (entry->second_spans && bind_second(job, entry, resources, error)) ||
        bind_output(resources, entry->output_spans ? &entry->spans[1] : NULL, &shape, 1,
                    &refs[job->memory.ref_count++], error) ||
        check_apart(job, error))
        return error_status(error);
    job->moved_bytes = 2 * job->length;
    job->memory.uses_device = refs[0].region->is_slab || refs[1].region->is_slab;
    job->lane_class = job->memory.uses_device ? LANE_HEAVY : LANE_LIGHT;
    if (job->length && !job->memory.uses_device)
        return failure(error, STATUS_BAD_REQUEST, "a copy goes to or from a resident buffer");
    return STATUS_OK;
}

static enum status refuse_handle(const char *what, uint64_t handle, struct error *error)
{
    return failure(error, STATUS_BAD_HANDLE, "%s %" PRIu64 " is closed or not this connection's",
                   what, handle);
}

static enum status prepare_by_kind(struct job *job, const struct ring_job *entry,
                                   const struct resource_table *resources, struct error *error)
{
    static const struct extension none;

    if (entry->flags & RING_LAUNCH) {
        struct program *program = handle_find(&resources->kernels, entry->pipeline);

        if (!program)
            return refuse_handle("kernel", entry->pipeline, error);
        return check_entry(entry, error) ? error_status(error)
                                         : launch_prepare(job, entry, program, resources, error);
    }
    if (entry->flags & RING_COPY)
        return prepare_copy(job, entry, resources, error);
    job->pipeline.open = handle_find(&resources->pipelines, entry->pipeline);
    if (!job->pipeline.open)
        return refuse_handle("pipeline", entry->pipeline, error);
    job->corrections = &job->pipeline.open->corrections;
    if (check_entry(entry, error))
        return error_status(error);
    return entry->flags & RING_EXTENDED ? prepare_extended(job, entry, resources, error)
                                        : prepare_pipeline(job, entry, &none, resources, error);
}

/* This is out of line, so that a direct job does not pay for its registers. */
__attribute__((noinline)) static enum status prepare_any(struct job *job,
                                                         const struct ring_job *entry,
                                                         const struct resource_table *resources,
                                                         struct error *error)
{
    job->is_direct = false;
    if (job_template_apply(job, entry, resources))
        return STATUS_OK;
    job->plan = &empty_plan;
    job->piece_factor = 0;
    job->corrections = &job->ring->corrections;
    job->memory = (struct memory_demand){.refs = job->own_refs};
    job->pipeline = (struct pipeline_job){0};

    const enum status status = prepare_by_kind(job, entry, resources, error);
    if (status)
        job_free_owned(job);
    else
        job_template_keep(job, entry);
    return status;
}

enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources, struct error *error)
{
    job->item_count = 1;
    job->kind = JOB_PIPELINE;
    job->flags = entry->flags;
    job->timing = (struct job_timing){entry->deadline_ms, entry->time_limit_ms, 0, 0, 0};
    job->parts = NULL;
    return direct_prepare(job, entry, resources) ? STATUS_OK
                                                 : prepare_any(job, entry, resources, error);
}

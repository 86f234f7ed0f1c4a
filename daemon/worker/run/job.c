#include "daemon/worker/run/job.h"

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/launch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool input_is_packed(const struct job *job)
{
    uint64_t offset = job->refs[0].offset;

    for (unsigned i = 0; i < job->planes; i++) {
        const struct memory_ref *place = &job->refs[i];
        struct plane plane = shape_plane(&job->in, i);

        if (place->region != job->refs[0].region || place->offset != offset ||
            (plane.rows > 1 && place->pitch != plane.row_bytes))
            return false;
        offset += plane.rows * plane.row_bytes;
    }
    return true;
}

/* Whether a step can use memory where it is, with samples of that size. */
static bool suits_in_place(const struct memory_ref *place, uint64_t size,
                           const struct step_kind *kind, unsigned sample_bytes)
{
    const struct region *region = place->region;

    return (place->offset | place->pitch) % sample_bytes == 0 &&
           (!kind->alignment || place->offset % kind->alignment == 0) &&
           (region->is_slab || (region->device && size <= kind->in_place_bytes));
}

static void plan_scratch(struct job *job, const struct shape *shapes)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    const struct step_kind *first = pipeline->steps[0].kind;
    const struct step_kind *last = pipeline_last_kind(pipeline);

    job->copy_in = first->needs_packed_input && !job->packed;
    for (unsigned i = 0; i < job->planes; i++)
        job->copy_in |= !suits_in_place(&job->refs[i], job->in.size, first,
                                        first->reads_floats ? sizeof(float) : 1);
    job->copy_out = job->out.size && !pipeline->partial_words &&
                    (!suits_in_place(job_output(job), job->out.size, last,
                                     format_infos[job->out.format].sample_bytes) ||
                     (last->needs_packed_output &&
                      job_output(job)->pitch != shape_plane(&job->out, 0).row_bytes));
    for (unsigned i = !job->copy_in; i < pipeline->step_count + job->copy_out; i++)
        job->scratch[i % 2] =
            max_u64(job->scratch[i % 2], round_up(shapes[i].size, DEVICE_ALIGNMENT));
    if (job->has_second &&
        !suits_in_place(&job->refs[job->planes], job->second_size,
                        pipeline->steps[pipeline->second_step].kind, sizeof(float)))
        job->scratch[SCRATCH_SECOND] = round_up(job->second_size, DEVICE_ALIGNMENT);
}

/* A third of a frame need not cross the link. */
static void drop_chroma(struct job *job, struct shape *in)
{
    const unsigned dropped = job->planes - 1U;

    job->in = *in = shape_make(FORMAT_GRAY, in->width, in->height, 1);
    job->planes = 1;
    job->ref_count = (uint8_t)(job->ref_count - dropped);
    memmove(job->refs + 1, job->refs + 1 + dropped, (job->ref_count - 1U) * sizeof *job->refs);
}

static void plan(struct job *job, struct shape *shapes)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    const struct step *first = pipeline->steps;

    if (job->planes > 1 && first->kind->reads_only_luma &&
        first->kind->reads_only_luma(first->parameters))
        drop_chroma(job, shapes);
    job->frame = (uint64_t)job->in.format << 56 | (uint64_t)job->in.width << 28 | job->in.height;
    job->state_bytes = 0;
    for (unsigned i = 0; pipeline->keeps_state && i < pipeline->step_count; i++)
        job->state_bytes += step_state_bytes(&pipeline->steps[i], &shapes[i]);
    memset(job->scratch, 0, sizeof job->scratch);
    job->copy_in = job->copy_out = false;
    job->packed = input_is_packed(job);
    if (pipeline->step_count)
        plan_scratch(job, shapes);

    job->uses_device = job_scratch_bytes(job) || job->state_bytes;
    for (unsigned i = 0; i < job->ref_count; i++)
        job->uses_device |= job->refs[i].region->is_slab;
    job->lane_class = pipeline->kernel_steps ? LANE_USER
                      : job->uses_device     ? LANE_HEAVY
                                             : LANE_LIGHT;
    job->split = NULL;
    job->waiting_ns = 0;
    job->piece_factor = 0;
    for (unsigned i = 0; i < SCRATCH_PARTS; i++)
        job->piece_factor +=
            pipeline->streams && job->packed && job->in.size > PIECE_BYTES_MIN && job->scratch[i];
}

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
    if ((entry->flags & RING_COPY) && (entry->format != FORMAT_BYTES || entry->pipeline))
        return failure(error, STATUS_BAD_REQUEST, "a copy is of plain bytes, and has no pipeline");
    return STATUS_OK;
}

static enum status check_shapes(struct job *job, struct shape *shapes, struct error *error)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;

    if (pipeline_shapes(pipeline, shapes, error))
        return error_status(error);
    job->in = shapes[0];
    job->out = shapes[pipeline->step_count];
    job->second_size = pipeline->takes_second ? shapes[pipeline->second_step].size : 0;
    return STATUS_OK;
}

/* Out of line, so that small jobs do not pay for its stack frame. */
__attribute__((noinline)) static enum status prepare_any(struct job *job,
                                                         const struct ring_job *entry,
                                                         const struct resource_table *resources,
                                                         struct error *error)
{
    struct shape shapes[PIPELINE_STEPS_MAX + 1];

    if (check_entry(entry, error))
        return error_status(error);
    if (entry->flags & RING_LAUNCH) {
        *job = (struct job){.client = job->client,
                            .pipeline = job->pipeline,
                            .slot = job->slot,
                            .deadline_ms = job->deadline_ms,
                            .time_limit_ms = job->time_limit_ms,
                            .flags = job->flags,
                            .lane_class = LANE_USER};
        return launch_prepare(job, entry, resources, error);
    }
    if (shape_of_input(&shapes[0], entry->format, entry->width, entry->height, entry->matrix,
                       entry->range, entry->spans[0].size, error) ||
        check_shapes(job, shapes, error) || bind_job(job, entry, resources, error))
        return error_status(error);
    plan(job, shapes);
    if ((job->flags & RING_COPY) && job->in.size && job->lane_class == LANE_LIGHT)
        return failure(error, STATUS_BAD_REQUEST, "a copy goes to or from a resident buffer");
    return STATUS_OK;
}

/* Whether a span is a small run of bytes in a pinned region. */
static inline bool place_small(const struct job *job, const struct ring_span *span,
                               const struct resource_table *resources, struct memory_ref *place)
{
    struct region *region = handle_find(&resources->regions, span->region);

    *place = (struct memory_ref){region, span->offset, 0};
    return !span->pitch && span->size && span->size <= job->pipeline->small_bytes && region &&
           region->usable && region->device && span_fits(span, region->size);
}

/* The rest of prepare_small, for a user's kernel that turns plain bytes into plain bytes. */
static bool place_small_output(struct job *job, const struct ring_span *span,
                               const struct resource_table *resources)
{
    struct memory_ref *output = &job->refs[1];

    job->out.size = job->pipeline->keeps_size ? job->in.size : job->out.size;
    if (!place_small(job, span, resources, output) || span->size < job->out.size ||
        ((job->refs[0].offset | output->offset) & (step_kernel.alignment - 1U)) ||
        refs_overlap(output, job->out.size, job->refs, job->in.size))
        return false;
    output->pitch = job->out.size;
    job->ref_count = 2;
    job->lane_class = LANE_USER;
    job->piece_factor = 0;
    job->split = NULL;
    job->waiting_ns = 0;
    return true;
}

/* Small items of plain bytes come by the million, and all have the same plan. This gives what
 * prepare_any would for a right one, for less, and false for any other job. */
static bool prepare_small(struct job *job, const struct ring_job *entry,
                          const struct resource_table *resources)
{
    static const struct ring_job plain[] = {{.input_spans = 1},
                                            {.input_spans = 1, .output_spans = 1}};
    const size_t start = offsetof(struct ring_job, width);
    const bool has_output = job->pipeline->small_result.size;

    if (memcmp((const char *)entry + start, (const char *)&plain[has_output] + start,
               offsetof(struct ring_job, deadline_ms) - start) != 0 ||
        !place_small(job, &entry->spans[0], resources, &job->refs[0]))
        return false;
    job->lane_class = LANE_LIGHT;
    job->planes = job->ref_count = 1;
    job->packed = true;
    job->uses_device = job->has_second = job->copy_in = job->copy_out = false;
    memset(job->scratch, 0, sizeof job->scratch);
    job->in = (struct shape){.size = entry->spans[0].size};
    job->out = job->pipeline->small_result;
    return !has_output || place_small_output(job, &entry->spans[1], resources);
}

enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources, struct error *error)
{
    static struct open_pipeline copy = {.users = 1};
    const bool launches = entry->flags & RING_LAUNCH;

    job->flags = entry->flags;
    job->deadline_ms = entry->deadline_ms;
    job->time_limit_ms = entry->time_limit_ms;
    job->launch = NULL;
    job->written = job->discount = 0;
    job->pipeline = launches ? handle_find(&resources->kernels, entry->pipeline)
                    : entry->flags & RING_COPY
                        ? &copy
                        : handle_find(&resources->pipelines, entry->pipeline);
    if (!job->pipeline)
        return failure(error, STATUS_BAD_HANDLE,
                       "%s %" PRIu64 " is closed or not this connection's",
                       launches ? "kernel" : "pipeline", entry->pipeline);
    job->is_small = prepare_small(job, entry, resources);
    return job->is_small ? STATUS_OK : prepare_any(job, entry, resources, error);
}

enum status job_dry_run(struct job *job, struct open_pipeline *pipeline, const struct shape *in,
                        struct error *error)
{
    static uint8_t somewhere;
    static struct region pinned = {.device = &somewhere};
    struct shape shapes[PIPELINE_STEPS_MAX + 1] = {*in};

    *job = (struct job){.pipeline = pipeline, .has_second = pipeline->pipeline.takes_second};
    if (check_shapes(job, shapes, error))
        return error_status(error);
    job->planes = format_infos[in->format].planes;
    job->ref_count = (uint8_t)(job->planes + job->has_second + (job->out.size > 0));
    for (uint64_t i = 0, offset = 0; i < job->ref_count; i++) {
        const struct plane plane =
            i < job->planes ? shape_plane(in, (unsigned)i) : (struct plane){0};

        job->refs[i] = (struct memory_ref){&pinned, plane.rows ? offset : 0, plane.row_bytes};
        offset += plane.rows * plane.row_bytes;
    }
    plan(job, shapes);
    return STATUS_OK;
}

struct job job_piece(const struct job *job, uint64_t offset, uint64_t size)
{
    const bool makes_record = job->pipeline->pipeline.partial_words;
    struct job piece = *job;

    /* Every step that streams takes any input as one run, and keeps its length or ends it. */
    piece.in = (struct shape){.size = size};
    piece.second_size = size;
    piece.discount = 0;
    piece.refs[0].offset += offset;
    if (job->has_second)
        piece.refs[job->planes].offset += offset;
    if (!makes_record) {
        piece.out.size = size;
        piece.refs[job->ref_count - 1].offset += offset;
    }
    for (unsigned i = 0; i < SCRATCH_PARTS; i++)
        piece.scratch[i] = job->scratch[i] ? round_up(size, DEVICE_ALIGNMENT) : 0;
    return piece;
}

/* Two sizes stand for any, at any address, only if a lone step reads bytes. */
static void plan_small(struct open_pipeline *open)
{
    const struct step *step = open->pipeline.steps;
    struct shape results[2];
    struct error unused;

    if (open->pipeline.step_count != 1 || step->kind->reads_floats ||
        (!step->kind->finish && step->id != STEP_kernel))
        return;
    for (unsigned i = 0; i < 2; i++)
        if (step->kind->shape(step->parameters, &(struct shape){.size = i + 1}, &results[i],
                              &unused) ||
            results[i].width)
            return;
    open->small_bytes = step->kind->in_place_bytes;
    open->small_result = results[0];
    open->keeps_size = results[0].size != results[1].size;
}

enum status open_pipeline_create(const char *text, uint64_t handle, struct open_pipeline **created,
                                 struct error *error)
{
    struct open_pipeline *open = calloc(1, sizeof *open);

    if (!open)
        return failure_memory(error);
    if (text &&
        (pipeline_parse(&open->pipeline, text, error) || pipeline_fuse(&open->pipeline, error))) {
        pipeline_clear(&open->pipeline);
        free(open);
        return error_status(error);
    }
    plan_small(open);
    open->users = 1;
    open->handle = handle;
    *created = open;
    return STATUS_OK;
}

void open_pipeline_release(struct open_pipeline *pipeline)
{
    if (--pipeline->users == 0) {
        for (unsigned i = 0; i < PIPELINE_KERNELS_MAX && pipeline->programs[i]; i++)
            program_release(pipeline->programs[i]);
        if (pipeline->state)
            region_release(pipeline->blocking, pipeline->state);
        pipeline_clear(&pipeline->pipeline);
        free(pipeline);
    }
}

#include "daemon/worker/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* More than this between steps is heavy work, even with nothing to copy. */
#define LIGHT_SCRATCH_BYTES (256 * KIB)

static bool region_holds(const struct region *region, const struct ring_span *span)
{
    return span->offset <= region->size && span->size <= region->size - span->offset;
}

static enum status find_span(const struct handle_table *regions, const struct ring_span *span,
                             const char *role, struct place *place, struct error *error)
{
    struct region *region = handle_find(regions, span->region);

    *place = (struct place){region, span->offset, span->pitch};
    if (span->region == 0 && span->size == 0)
        return STATUS_OK;
    if (!region || !region->usable)
        return failure(error, STATUS_BAD_HANDLE,
                       "the %s is in region %" PRIu64 ", which is freed or not this connection's",
                       role, span->region);
    if (!region_holds(region, span))
        return failure(error, STATUS_BAD_RANGE,
                       "the %s is outside its region: %" PRIu64 " bytes at offset %" PRIu64
                       ", in a region of %" PRIu64,
                       role, span->size, span->offset, region->size);
    return STATUS_OK;
}

static enum status check_pitch(struct place *place, struct plane plane, const char *role,
                               struct error *error)
{
    if (place->pitch == 0)
        place->pitch = plane.row_bytes;
    if (place->pitch < plane.row_bytes)
        return failure(error, STATUS_BAD_SHAPE,
                       "the %s's pitch is %" PRIu64 " bytes, less than a row of %" PRIu64, role,
                       place->pitch, plane.row_bytes);
    return STATUS_OK;
}

static enum status check_size(const struct shape *shape, const char *role, uint64_t size,
                              uint64_t needed, struct error *error)
{
    if (size < needed)
        return failure(
            error, STATUS_BAD_SHAPE,
            "the %s is too short for %s %" PRIu32 "x%" PRIu32 ": %" PRIu64 " of %" PRIu64 " bytes",
            role, format_infos[shape->format].name, shape->width, shape->height, size, needed);
    return STATUS_OK;
}

/* A span that holds exactly one plane. */
static enum status place_plane(const struct handle_table *regions, const struct ring_span *span,
                               const struct shape *shape, unsigned index, const char *role,
                               struct place *place, struct error *error)
{
    struct plane plane = shape_plane(shape, index);

    if (find_span(regions, span, role, place, error) || check_pitch(place, plane, role, error))
        return error_status(error);
    return check_size(shape, role, span->size, plane_extent(plane, place->pitch), error);
}

/* One span for all planes: each follows the whole of the one before, with the pitch scaled. */
static enum status place_adjoining_planes(struct job *job, const struct handle_table *regions,
                                          const struct ring_span *span, struct error *error)
{
    const struct format_info *info = &format_infos[job->in.format];
    struct place *first = &job->places[0];
    struct plane plane = shape_plane(&job->in, 0);

    if (find_span(regions, span, "input", first, error) ||
        check_pitch(first, plane, "input", error))
        return error_status(error);
    /* Past this, the sums below could overflow, and no region is so large. */
    if (first->pitch > UINT64_MAX / DIMENSION_MAX / (PLANES_MAX + 1))
        return failure(error, STATUS_BAD_RANGE,
                       "the input's pitch of %" PRIu64 " is past any region", first->pitch);

    uint64_t start = 0;
    uint64_t pitch = first->pitch;
    for (unsigned i = 1; i < info->planes; i++) {
        bool halved = info->planes == 3 && info->chroma_shift_x;

        start += pitch * plane.rows;
        plane = shape_plane(&job->in, i);
        pitch = max_u64(halved ? (first->pitch + 1) / 2 : first->pitch, plane.row_bytes);
        job->places[i] = (struct place){first->region, first->offset + start, pitch};
    }
    return check_size(&job->in, "input", span->size, start + plane_extent(plane, pitch), error);
}

static enum status place_input(struct job *job, const struct ring_job *entry,
                               const struct handle_table *regions, struct error *error)
{
    static const char *const roles[] = {"input's first plane", "input's second plane",
                                        "input's third plane"};
    const struct format_info *info = &format_infos[job->in.format];

    job->planes = job->place_count = job->in.size ? info->planes : 0;
    if (entry->input_spans != 1 && entry->input_spans != info->planes)
        return failure(error, STATUS_BAD_SHAPE, "the input has %u planes, but %s has %u",
                       entry->input_spans, info->name, info->planes);
    if (info->family == FAMILY_BYTES) {
        if (entry->spans[0].pitch)
            return failure(error, STATUS_BAD_SHAPE,
                           "plain bytes have no pitch: describe rows as a gray image");
        return find_span(regions, &entry->spans[0], "input", &job->places[0], error);
    }
    if (entry->input_spans == 1)
        return place_adjoining_planes(job, regions, &entry->spans[0], error);
    for (unsigned i = 0; i < info->planes && i < PLANES_MAX; i++)
        if (place_plane(regions, &entry->spans[i], &job->in, i, roles[i], &job->places[i], error))
            return error_status(error);
    return STATUS_OK;
}

static enum status place_output(struct job *job, const struct ring_job *entry,
                                const struct handle_table *regions, struct error *error)
{
    struct place *output = &job->places[job->place_count++];

    if (entry->output_spans == 0)
        return failure(error, STATUS_BAD_SHAPE,
                       "the job has no output, and its pipeline makes %" PRIu64 " bytes",
                       job->out.size);
    if (place_plane(regions, &entry->spans[entry->input_spans], &job->out, 0, "output", output,
                    error))
        return error_status(error);

    uint64_t extent = plane_extent(shape_plane(&job->out, 0), output->pitch);
    for (unsigned i = 0; i < job->planes; i++) {
        const struct place *input = &job->places[i];

        if (input->region->inode == output->region->inode &&
            ranges_overlap(output->offset, extent, input->offset,
                           plane_extent(shape_plane(&job->in, i), input->pitch)))
            return failure(error, STATUS_OVERLAP,
                           "the output, at offset %" PRIu64 ", overlaps the input at %" PRIu64
                           ": give it memory of its own",
                           output->offset, input->offset);
    }
    return STATUS_OK;
}

static bool input_is_packed(const struct job *job)
{
    uint64_t offset = job->places[0].offset;

    if (job->in.format == FORMAT_BYTES)
        return true;
    for (unsigned i = 0; i < job->planes; i++) {
        const struct place *place = &job->places[i];
        struct plane plane = shape_plane(&job->in, i);

        if (place->region != job->places[0].region || place->offset != offset ||
            (plane.rows > 1 && place->pitch != plane.row_bytes))
            return false;
        offset += plane.rows * plane.row_bytes;
    }
    return true;
}

static void plan(struct job *job, const struct shape *shapes)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    const struct step_kind *first = pipeline->steps[0].kind;
    const struct step_kind *last = pipeline_last_kind(pipeline);
    const struct place *output = &job->places[job->planes];

    job->packed = input_is_packed(job);
    job->copy_in =
        job->in.size > first->in_place_bytes || (first->needs_packed_input && !job->packed);
    for (unsigned i = 0; i < job->planes; i++)
        job->copy_in |= !job->places[i].region->device;
    job->copy_out = !last->makes_record &&
                    (job->out.size > last->in_place_bytes || !output->region->device ||
                     (output->offset | output->pitch) % format_infos[job->out.format].sample_bytes);

    job->scratch[0] = job->scratch[1] = 0;
    for (unsigned i = !job->copy_in; i < pipeline->step_count + job->copy_out; i++)
        job->scratch[i % 2] =
            max_u64(job->scratch[i % 2], round_up(shapes[i].size, DEVICE_ALIGNMENT));

    bool heavy =
        job->copy_in || job->copy_out || job->scratch[0] + job->scratch[1] > LIGHT_SCRATCH_BYTES;
    job->weight = heavy ? WEIGHT_HEAVY : WEIGHT_LIGHT;
}

static enum status check_entry(const struct ring_job *entry, struct error *error)
{
    static const uint8_t zeros[sizeof entry->reserved];

    if (memcmp(entry->reserved, zeros, sizeof zeros) != 0)
        return failure(error, STATUS_BAD_REQUEST,
                       "the job sets reserved fields: it may need a later daemon");
    if (entry->input_spans < 1 || entry->input_spans > PLANES_MAX || entry->output_spans > 1)
        return failure(error, STATUS_BAD_REQUEST,
                       "the job has %u input and %u output spans, and may have 1 to %u and 0 to 1",
                       entry->input_spans, entry->output_spans, PLANES_MAX);
    return STATUS_OK;
}

/* Out of line, so that small jobs do not pay for its stack frame. */
__attribute__((noinline)) static enum status prepare_any(struct job *job,
                                                         const struct ring_job *entry,
                                                         const struct handle_table *regions,
                                                         struct error *error)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    struct shape shapes[PIPELINE_STEPS_MAX + 1];

    if (check_entry(entry, error) ||
        shape_of_input(&shapes[0], entry->format, entry->width, entry->height, entry->matrix,
                       entry->range, entry->spans[0].size, error) ||
        pipeline_shapes(pipeline, shapes, error))
        return error_status(error);
    job->in = shapes[0];
    job->out = shapes[pipeline->step_count];
    if (place_input(job, entry, regions, error) ||
        (!pipeline_last_kind(pipeline)->makes_record && place_output(job, entry, regions, error)))
        return error_status(error);
    plan(job, shapes);
    return STATUS_OK;
}

/* Small items of plain bytes come by the million, and all have the same plan. This gives what
 * prepare_any would for a right one, for less, and false for any other job. */
static bool prepare_small(struct job *job, const struct ring_job *entry,
                          const struct handle_table *regions)
{
    static const struct ring_job plain = {.input_spans = 1};
    const size_t start = offsetof(struct ring_job, width);
    const struct ring_span *span = &entry->spans[0];
    struct region *region = handle_find(regions, span->region);

    if (memcmp((const char *)entry + start, (const char *)&plain + start,
               offsetof(struct ring_job, spans) - start) != 0 ||
        span->pitch || span->size == 0 || span->size > job->pipeline->small_bytes || !region ||
        !region->usable || !region->device || !region_holds(region, span))
        return false;
    job->weight = WEIGHT_LIGHT;
    job->planes = job->place_count = 1;
    job->packed = true;
    job->copy_in = job->copy_out = false;
    job->scratch[0] = job->scratch[1] = 0;
    job->in = (struct shape){.size = span->size};
    job->out = job->pipeline->record;
    job->places[0] = (struct place){region, span->offset, 0};
    return true;
}

enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct handle_table *pipelines, const struct handle_table *regions,
                        struct error *error)
{
    job->pipeline = handle_find(pipelines, entry->pipeline);
    if (!job->pipeline)
        return failure(error, STATUS_BAD_HANDLE,
                       "pipeline %" PRIu64 " is closed or not this connection's", entry->pipeline);
    return prepare_small(job, entry, regions) ? STATUS_OK : prepare_any(job, entry, regions, error);
}

enum status open_pipeline_create(const char *text, struct open_pipeline **created,
                                 struct error *error)
{
    struct open_pipeline *open = calloc(1, sizeof *open);
    struct shape shapes[PIPELINE_STEPS_MAX + 1] = {{.size = 1}};

    if (!open)
        return failure_memory(error);
    if (pipeline_parse(&open->pipeline, text, error)) {
        free(open);
        return error_status(error);
    }
    const struct step_kind *first = open->pipeline.steps[0].kind;
    if (first->makes_record && pipeline_shapes(&open->pipeline, shapes, error) == STATUS_OK) {
        open->small_bytes = first->in_place_bytes;
        open->record = shapes[1];
    }
    open->users = 1;
    *created = open;
    return STATUS_OK;
}

void open_pipeline_release(struct open_pipeline *pipeline)
{
    if (--pipeline->users == 0) {
        pipeline_clear(&pipeline->pipeline);
        free(pipeline);
    }
}

#include "daemon/worker/run/bind.h"

#include <inttypes.h>

enum status bind_span(const struct resource_table *resources, const struct ring_span *span,
                      const char *role, struct memory_ref *place, struct error *error)
{
    const struct buffer *buffer = handle_find(&resources->buffers, span->region);
    struct region *region = buffer ? buffer->slab : handle_find(&resources->regions, span->region);

    *place = (struct memory_ref){region, span->offset + (buffer ? buffer->offset : 0), span->pitch};
    if (span->region == 0 && span->size == 0)
        return STATUS_OK;
    if (!region || !region->usable)
        return failure(error, STATUS_BAD_HANDLE,
                       "the %s is in region or buffer %" PRIu64
                       ", which is freed or not this connection's",
                       role, span->region);
    if (buffer && atomic_load(buffer->lost_mark) == span->region)
        return failure(
            error, STATUS_LOST,
            "the %s is in buffer %" PRIu64
            ", which was lost when a job that wrote it failed: free it, and make another",
            role, span->region);

    const uint64_t size = buffer ? buffer->size : region->size;
    const char *kind = buffer ? "buffer" : "region";
    if (!span_fits(span, size))
        return failure(error, STATUS_BAD_RANGE,
                       "the %s is outside its %s: %" PRIu64 " bytes at offset %" PRIu64
                       ", in a %s of %" PRIu64,
                       role, kind, span->size, span->offset, kind, size);
    return STATUS_OK;
}

static enum status check_pitch(struct memory_ref *place, struct plane plane, const char *role,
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
    if (size < needed && shape->width == 0)
        return failure(error, STATUS_BAD_SHAPE,
                       "the %s is too short: %" PRIu64 " of %" PRIu64 " bytes", role, size, needed);
    if (size < needed)
        return failure(
            error, STATUS_BAD_SHAPE,
            "the %s is too short for %s %" PRIu32 "x%" PRIu32 ": %" PRIu64 " of %" PRIu64 " bytes",
            role, format_infos[shape->format].name, shape->width, shape->height, size, needed);
    return STATUS_OK;
}

/* A span that holds exactly one plane. */
static enum status place_plane(const struct resource_table *resources, const struct ring_span *span,
                               const struct shape *shape, unsigned index, const char *role,
                               struct memory_ref *place, struct error *error)
{
    struct plane plane = shape_plane(shape, index);

    if (bind_span(resources, span, role, place, error) || check_pitch(place, plane, role, error))
        return error_status(error);
    return check_size(shape, role, span->size, plane_extent(plane, place->pitch), error);
}

/* One span for all planes: each follows the whole of the one before, with the pitch scaled. */
static enum status place_adjoining_planes(struct job *job, const struct resource_table *resources,
                                          const struct ring_span *span, struct error *error)
{
    const struct format_info *info = &format_infos[job->in.format];
    struct memory_ref *first = &job->refs[0];
    struct plane plane = shape_plane(&job->in, 0);

    if (bind_span(resources, span, "input", first, error) ||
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
        job->refs[i] = (struct memory_ref){first->region, first->offset + start, pitch};
    }
    return check_size(&job->in, "input", span->size, start + plane_extent(plane, pitch), error);
}

static enum status place_input(struct job *job, const struct ring_job *entry,
                               const struct resource_table *resources, struct error *error)
{
    static const char *const roles[] = {"input's first plane", "input's second plane",
                                        "input's third plane"};
    const struct format_info *info = &format_infos[job->in.format];

    job->planes = job->ref_count = job->in.size ? info->planes : 0;
    if (entry->input_spans != 1 && entry->input_spans != info->planes)
        return failure(error, STATUS_BAD_SHAPE, "the input has %u planes, but %s has %u",
                       entry->input_spans, info->name, info->planes);
    if (info->family == FAMILY_BYTES) {
        if (entry->spans[0].pitch)
            return failure(error, STATUS_BAD_SHAPE,
                           "plain bytes have no pitch: describe rows as a gray image");
        return bind_span(resources, &entry->spans[0], "input", &job->refs[0], error);
    }
    if (entry->input_spans == 1)
        return place_adjoining_planes(job, resources, &entry->spans[0], error);
    for (unsigned i = 0; i < info->planes && i < PLANES_MAX; i++)
        if (place_plane(resources, &entry->spans[i], &job->in, i, roles[i], &job->refs[i], error))
            return error_status(error);
    return STATUS_OK;
}

static enum status place_second(struct job *job, const struct ring_job *entry,
                                const struct resource_table *resources, struct error *error)
{
    const uint64_t size = job->second_size;
    const struct ring_span *span = &entry->spans[entry->input_spans + entry->output_spans];
    const uint64_t given = entry->second_spans ? span->size : 0;

    if (!job->pipeline->pipeline.takes_second && entry->second_spans)
        return failure(error, STATUS_BAD_SHAPE,
                       "the job has a second input, which only add and mul take");
    if (given != size || (given && span->pitch))
        return failure(error, STATUS_BAD_SHAPE,
                       "the second input must be %" PRIu64
                       " bytes, as the first is, with no pitch; it is %" PRIu64,
                       size, given);
    job->has_second = size > 0;
    return size ? bind_span(resources, span, "second input", &job->refs[job->ref_count++], error)
                : STATUS_OK;
}

static enum status place_output(struct job *job, const struct ring_job *entry,
                                const struct resource_table *resources, struct error *error)
{
    const unsigned inputs = job->ref_count++;
    struct memory_ref *output = &job->refs[inputs];

    if (entry->output_spans == 0)
        return failure(error, STATUS_BAD_SHAPE,
                       "the job has no output, and its pipeline makes %" PRIu64 " bytes",
                       job->out.size);
    if (place_plane(resources, &entry->spans[entry->input_spans], &job->out, 0, "output", output,
                    error))
        return error_status(error);

    assert(output->region && "it has a size, so it has a region");
    if (output->region->is_slab)
        job->written = entry->spans[entry->input_spans].region;

    const uint64_t extent = plane_extent(shape_plane(&job->out, 0), output->pitch);
    for (unsigned i = 0; i < inputs; i++) {
        const struct memory_ref *input = &job->refs[i];

        if (refs_overlap(output, extent, input,
                         i < job->planes ? plane_extent(shape_plane(&job->in, i), input->pitch)
                                         : job->second_size))
            return failure(error, STATUS_OVERLAP,
                           "the output overlaps the input: give it memory of its own");
    }
    return STATUS_OK;
}

enum status bind_job(struct job *job, const struct ring_job *entry,
                     const struct resource_table *resources, struct error *error)
{
    if (place_input(job, entry, resources, error) || place_second(job, entry, resources, error) ||
        (job->out.size && place_output(job, entry, resources, error)))
        return error_status(error);
    return STATUS_OK;
}

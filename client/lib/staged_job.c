#include "client/lib/staged_job.h"

#include "client/lib/job.h"
#include "client/lib/pipeline.h"
#include "client/lib/staging.h"

#include <string.h>

/* A job's outputs, whether they are in its entry or in its extension. */
struct outputs {
    const struct cubatch_output *given;
    const struct ring_span *spans;
    unsigned count;
};

static struct outputs outputs_of(const struct cubatch_job *job, const struct staged_job *staged)
{
    const struct ring_job *entry = &staged->entry;

    if (job->extension && job->extension->output_count && staged->has_block)
        return (struct outputs){job->extension->outputs, staged->extension.contents.outputs,
                                staged->extension.contents.output_count};
    return (struct outputs){&job->output, &entry->spans[entry->input_spans], entry->output_spans};
}

static bool stages_an_output(struct outputs outputs)
{
    for (unsigned i = 0; i < outputs.count; i++)
        if (span_is_outside(&outputs.spans[i]))
            return true;
    return false;
}

static enum status count_spans(const struct ring_span *spans, unsigned count, uint64_t *bytes,
                               struct error *error)
{
    for (unsigned i = 0; i < count; i++) {
        if (!span_is_outside(&spans[i]))
            continue;
        if (spans[i].size > SPAN_BYTES_MAX)
            return failure(error, STATUS_BAD_RANGE, "a size in the job is larger than any memory");
        *bytes += round_up(spans[i].size, STAGING_ALIGNMENT);
    }
    return STATUS_OK;
}

static bool output_overlaps(const struct cubatch_output *output, const void *data,
                            const struct ring_span *span)
{
    return span_is_outside(span) &&
           ranges_overlap((uintptr_t)output->data, output->size, (uintptr_t)data, span->size);
}

/* The daemon cannot check staged memory for overlap, because it sees only the copies. */
static enum status check_overlap(const struct cubatch_job *job, const struct staged_job *staged,
                                 struct error *error)
{
    const struct ring_job *entry = &staged->entry;
    const struct outputs outputs = outputs_of(job, staged);

    for (unsigned out = 0; out < outputs.count; out++) {
        const struct cubatch_output *output = &outputs.given[out];

        if (!span_is_outside(&outputs.spans[out]))
            continue;
        for (unsigned i = 0; i < ring_job_spans(entry); i++)
            if (!span_is_output(entry, i) &&
                output_overlaps(output, job_span_data(job, entry, i), &entry->spans[i]))
                return failure(error, STATUS_OVERLAP,
                               "the output overlaps the input: give it memory of its own");
        for (unsigned i = 0; i < out; i++)
            if (output_overlaps(output, outputs.given[i].data, &outputs.spans[i]))
                return failure(error, STATUS_OVERLAP,
                               "output %u overlaps another output, %u: give it memory of its own",
                               out, i);
    }
    return STATUS_OK;
}

static enum status plan_extension(const cubatch *gpu, const cubatch_pipeline *pipeline,
                                  const struct cubatch_job *job, struct staged_job *staged,
                                  uint64_t *bytes, struct error *error)
{
    struct encoded_extension *encoded = &staged->extension;

    staged->has_block = true;
    if (extension_encode(gpu, pipeline, job, encoded, error))
        return error_status(error);

    struct extension *contents = &encoded->contents;
    if (extension_bytes(encoded) == 0) {
        staged_job_clear(staged);
        return STATUS_OK;
    }
    /* The layouts say which bytes of a staged output to copy back. */
    staged->results_vary = pipeline->results_vary;
    const uint64_t rows = staged->results_vary ? max_u64(contents->stack, 1) : 1;
    if (stages_an_output(outputs_of(job, staged)))
        contents->layouts.size = max_u64(contents->layouts.size, rows * pipeline->result_count *
                                                                     sizeof(struct ring_layout));
    *bytes += round_up(extension_bytes(encoded), STAGING_ALIGNMENT);
    return count_spans(contents->outputs, contents->output_count, bytes, error);
}

enum status staged_job_plan(const cubatch *gpu, cubatch_pipeline *pipeline,
                            const struct cubatch_job *job, struct staged_job *staged,
                            uint64_t *bytes, struct error *error)
{
    struct ring_job *entry = &staged->entry;

    *bytes = 0;
    staged->has_block = false;
    if (job_encode(gpu, pipeline, job, entry, error) ||
        (job->extension && plan_extension(gpu, pipeline, job, staged, bytes, error)) ||
        count_spans(entry->spans, ring_job_spans(entry), bytes, error) ||
        check_overlap(job, staged, error) ||
        (job->launch && launch_check(gpu, job->launch, &staged->launch, error)))
        return error_status(error);
    *bytes += job->launch ? staged->launch.bytes : 0;
    return STATUS_OK;
}

/* Points a span that is in no region to the staging region, and returns the next offset. */
static uint64_t place_span(struct ring_span *span, const struct region *staging, uint64_t offset)
{
    if (!span_is_outside(span))
        return offset;
    span->region = staging->handle;
    span->offset = offset;
    return offset + round_up(span->size, STAGING_ALIGNMENT);
}

uint64_t staged_job_copy_in(const struct cubatch_job *job, struct staged_job *staged,
                            const struct region *staging, uint64_t offset)
{
    struct encoded_extension *extension = &staged->extension;
    struct ring_job *entry = &staged->entry;

    if (job->launch) {
        staged->launch.staging = staging;
        staged->launch.offset = offset;
        launch_copy(job->launch, &staged->launch, false);
        return offset + staged->launch.bytes;
    }
    for (unsigned i = 0; i < ring_job_spans(entry); i++) {
        if (span_is_outside(&entry->spans[i]) && !span_is_output(entry, i))
            memcpy(staging->data + offset, job_span_data(job, entry, i), entry->spans[i].size);
        offset = place_span(&entry->spans[i], staging, offset);
    }
    if (!staged->has_block)
        return offset;
    for (unsigned i = 0; i < extension->contents.output_count; i++)
        offset = place_span(&extension->contents.outputs[i], staging, offset);
    extension_place(extension, region_part_at(staging, offset), entry);
    return offset + round_up(extension_bytes(extension), STAGING_ALIGNMENT);
}

static struct plane plane_of(const struct cubatch_shape *made)
{
    const struct shape shape = {.size = made->size,
                                .width = made->width,
                                .height = made->height,
                                .format = made->format < FORMAT_COUNT ? (uint8_t)made->format
                                                                      : FORMAT_BYTES,
                                .channels = (uint8_t)made->channels};

    return shape_plane(&shape, 0);
}

/* In a stack, the rows of each item's result follow those of the one before, at the same pitch. */
static void copy_result(uint8_t *to, const uint8_t *from, const struct ring_span *span,
                        const struct cubatch_shape *made, uint64_t items)
{
    struct plane plane = {made->size * items, 1};

    if (span->pitch) {
        plane = plane_of(made);
        plane.rows *= items;
    }
    if (plane.row_bytes == 0 || plane_extent(plane, span->pitch) > span->size)
        return;
    for (uint64_t row = 0; row < plane.rows; row++)
        memcpy(to + row * span->pitch, from + row * span->pitch, plane.row_bytes);
}

static struct ring_layout read_layout(const uint8_t *layouts, uint64_t index)
{
    struct ring_layout layout;

    memcpy(&layout, layouts + index * sizeof layout, sizeof layout);
    return layout;
}

static struct cubatch_shape shape_of_layout(struct ring_layout layout)
{
    return (struct cubatch_shape){layout.format, layout.width, layout.height, layout.channels,
                                  layout.size};
}

/* Copies one item's result, in a pipeline whose results vary. A record that was skipped is copied
 * too, because the daemon has emptied it. */
static void copy_item(uint8_t *to, const uint8_t *from, struct ring_span span,
                      struct ring_layout layout, uint64_t item)
{
    const bool is_record =
        layout.format < FORMAT_COUNT && format_infos[layout.format].family == FAMILY_RECORD;
    struct cubatch_shape made = shape_of_layout(layout);

    made.size = is_record ? layout.capacity : layout.size;

    const uint64_t offset =
        item * (span.pitch ? span.pitch * plane_of(&made).rows : layout.capacity);
    if (offset >= span.size)
        return;
    span.size -= offset;
    copy_result(to + offset, from + offset, &span, &made, 1);
}

void staged_job_copy_out(const struct cubatch_job *job, const struct staged_job *staged,
                         const struct region *staging, const struct cubatch_result *result)
{
    const struct encoded_extension *extension = staged->has_block ? &staged->extension : NULL;
    const uint8_t *layouts = extension ? staging->data + extension->contents.layouts.offset : NULL;
    const uint64_t items = extension ? max_u64(extension->contents.stack, 1) : 1;
    const struct outputs outputs = outputs_of(job, staged);

    if (job->launch)
        launch_copy(job->launch, &staged->launch, true);
    for (unsigned i = 0; i < outputs.count; i++) {
        const struct ring_span *span = &outputs.spans[i];

        if (!outputs.given[i].data || span->region != staging->handle)
            continue;

        if (extension && staged->results_vary) {
            for (uint64_t item = 0; item < items; item++)
                copy_item(outputs.given[i].data, staging->data + span->offset, *span,
                          read_layout(layouts, item * outputs.count + i), item);
            continue;
        }

        const struct cubatch_shape made =
            extension ? shape_of_layout(read_layout(layouts, i)) : result->shape;
        copy_result(outputs.given[i].data, staging->data + span->offset, span, &made, items);
    }
    if (extension && extension->wanted_layouts)
        memcpy(job->extension->layouts, layouts,
               extension->wanted_layouts * sizeof(struct ring_layout));
}

void staged_job_clear(struct staged_job *staged)
{
    if (staged->has_block)
        extension_clear(&staged->extension);
    staged->has_block = false;
}

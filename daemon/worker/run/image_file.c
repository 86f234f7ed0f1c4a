#include "daemon/worker/run/image_file.h"

#include "daemon/worker/run/job_plans.h"

#include <inttypes.h>

static enum status check_entry(const struct ring_job *entry, const struct extension *extension,
                               struct error *error)
{
    if (entry->format != FORMAT_BYTES || entry->width || entry->height || entry->matrix ||
        entry->range || entry->input_spans != 1 || entry->spans[0].pitch || extension->has_array)
        return failure(error, STATUS_BAD_SHAPE,
                       "decode takes a file's bytes, with no format, size or pitch: leave it out "
                       "for pixels that are decoded already");
    if (extension->stack || extension->parameters.count > 1)
        return failure(error, STATUS_BAD_REQUEST,
                       "decode takes no stack: send each file as a job of its own");
    if (entry->flags & RING_PIECE_FLAGS)
        return failure(error, STATUS_BAD_REQUEST, "decode takes a whole file, not pieces");
    if (entry->spans[0].size > IMAGE_FILE_BYTES_MAX)
        return failure(error, STATUS_LIMIT,
                       "the file is %" PRIu64 " bytes, and decode takes %" PRIu64 " at most",
                       entry->spans[0].size, IMAGE_FILE_BYTES_MAX);
    return STATUS_OK;
}

static enum status check_limits(const struct image_header *header,
                                const struct image_limits *limits, struct error *error)
{
    if (!(limits->formats >> header->format & 1))
        return failure(error, STATUS_DENIED,
                       "the file's format is %s, which the daemon's --image-formats leaves out",
                       image_format_names[header->format]);
    if ((uint64_t)header->width * header->height > limits->pixels)
        return failure(error, STATUS_LIMIT,
                       "the picture is %" PRIu32 "x%" PRIu32
                       ", and the daemon's --image-pixels allows %" PRIu64 " pixels",
                       header->width, header->height, limits->pixels);
    return STATUS_OK;
}

enum status image_file_prepare(struct job *job, const struct ring_job *entry,
                               const struct extension *extension,
                               const struct resource_table *resources, struct error *error)
{
    struct image_header *header = &job->pipeline.image;
    struct memory_ref *file = job->memory.refs;
    const uint64_t size = entry->spans[0].size;

    job->memory.ref_count = 1;
    if (check_entry(entry, extension, error) ||
        bind_runs(resources, entry->spans, size, "input", file, error))
        return error_status(error);
    if (file->region->is_slab)
        return failure(error, STATUS_BAD_REQUEST,
                       "decode reads a file in host memory, not in a resident buffer");
    if (image_header_read(header, size ? ref_address(file) : NULL, size, error) ||
        check_limits(header, &resources->images, error))
        return error_status(error);

    const struct shape picture = image_header_shape(header);
    job->length = size;
    return job_plans_get(job, &picture, extension, error);
}

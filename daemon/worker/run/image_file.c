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
    if (image_limits_read_header(resources->images, header, size ? ref_address(file) : NULL, size,
                                 error))
        return error_status(error);

    const struct shape picture = image_header_shape(header);
    job->length = size;
    return job_plans_get(job, &picture, extension, error);
}

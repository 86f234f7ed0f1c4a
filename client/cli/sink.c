#include "sink.h"

static struct array array_of(const struct cubatch_shape *shape, bool is_video)
{
    const bool half = shape->format == CUBATCH_TENSOR_F16;
    const bool floats = half || shape->format == CUBATCH_TENSOR_F32 || shape->format == CUBATCH_F32;
    struct array array = {.kind = floats ? 'f' : 'u',
                          .item_bytes = half     ? 2
                                        : floats ? 4
                                                 : 1,
                          .rank = is_video};

    if (shape->width == 0) {
        array.shape[array.rank++] = shape->size / array.item_bytes;
        return array;
    }
    if (floats)
        array.shape[array.rank++] = shape->channels;
    array.shape[array.rank++] = shape->height;
    array.shape[array.rank++] = shape->width;
    if (!floats && shape->channels > 1)
        array.shape[array.rank++] = shape->channels;
    return array;
}

bool sink_create(struct sink *sink, const char *path, const struct cubatch_shape *shape,
                 bool is_video, struct problem *problem)
{
    sink->array = array_of(shape, is_video);
    sink->bytes = 0;
    return outfile_create(&sink->file, path, problem) &&
           npy_write_header(&sink->file, &sink->array, problem);
}

bool sink_append(struct sink *sink, const void *data, uint64_t size, struct problem *problem)
{
    sink->bytes += size;
    return outfile_write(&sink->file, data, size, problem);
}

bool sink_commit(struct sink *sink, struct problem *problem)
{
    sink->array.shape[0] = 1;
    sink->array.shape[0] = sink->bytes / array_bytes(&sink->array);
    return outfile_rewind(&sink->file, problem) &&
           npy_write_header(&sink->file, &sink->array, problem) &&
           outfile_commit(&sink->file, problem);
}

void sink_close(struct sink *sink)
{
    outfile_close(&sink->file);
}

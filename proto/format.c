#include "proto/format.h"

#include "proto/bounds.h"

#include <inttypes.h>
#include <string.h>

const struct format_info format_infos[FORMAT_COUNT] = {
#define X(symbol, number, name, family, ...) [number] = {name, FAMILY_##family, __VA_ARGS__},
    FORMAT_TABLE(X)
#undef X
};

enum format format_from_name(const char *name)
{
    int format = 0;

    while (format < FORMAT_COUNT && strcmp(format_infos[format].name, name) != 0)
        format++;
    return (enum format)format;
}

enum status shape_of_input(struct shape *shape, uint32_t format, uint64_t width, uint64_t height,
                           uint32_t matrix, uint32_t range, uint64_t size, struct error *error)
{
    if (format >= FORMAT_COUNT)
        return failure(error, STATUS_BAD_SHAPE, "there is no format %" PRIu32, format);
    if (matrix >= MATRIX_COUNT)
        return failure(error, STATUS_BAD_SHAPE, "there is no colour matrix %" PRIu32, matrix);
    if (range >= RANGE_COUNT)
        return failure(error, STATUS_BAD_SHAPE, "there is no colour range %" PRIu32, range);

    const struct format_info *info = &format_infos[format];
    if (info->family == FAMILY_BYTES) {
        if (width || height)
            return failure(error, STATUS_BAD_SHAPE,
                           "plain bytes have no width or height: give the image's format too");
        if (size % info->sample_bytes)
            return failure(error, STATUS_BAD_SHAPE,
                           "%" PRIu64 " bytes are not a whole number of floats", size);
        *shape = (struct shape){.size = size, .format = (uint8_t)format};
        return STATUS_OK;
    }
    if (info->family != FAMILY_PIXELS && info->family != FAMILY_YUV)
        return failure(error, STATUS_BAD_SHAPE, "%s is a format of outputs only", info->name);
    if (width < 1 || height < 1 || width > DIMENSION_MAX || height > DIMENSION_MAX)
        return failure(error, STATUS_BAD_SHAPE,
                       "the %s image is %" PRIu64 "x%" PRIu64
                       ", but width and height must be 1 to %u",
                       info->name, width, height, DIMENSION_MAX);
    *shape = shape_make((enum format)format, (uint32_t)width, (uint32_t)height, info->channels);
    shape->matrix = (uint8_t)matrix;
    shape->range = (uint8_t)range;
    return STATUS_OK;
}

struct shape shape_make(enum format format, uint32_t width, uint32_t height, uint8_t channels)
{
    struct shape shape = {
        .width = width, .height = height, .format = (uint8_t)format, .channels = channels};

    for (unsigned i = 0; i < format_infos[format].planes; i++) {
        struct plane plane = shape_plane(&shape, i);

        shape.size += plane.row_bytes * plane.rows;
    }
    return shape;
}

static uint64_t subsample(uint64_t length, unsigned shift)
{
    return (length + (1U << shift) - 1) >> shift;
}

struct plane shape_plane(const struct shape *shape, unsigned index)
{
    const struct format_info *info = &format_infos[shape->format];
    uint64_t width = shape->width;
    uint64_t height = shape->height;

    switch (info->family) {
    case FAMILY_PIXELS:
        return (struct plane){width * shape->channels, height};
    case FAMILY_TENSOR:
        return (struct plane){width * info->sample_bytes, height * shape->channels};
    case FAMILY_YUV:
        if (index == 0)
            return (struct plane){width, height};
        return (struct plane){subsample(width, info->chroma_shift_x) * (info->planes == 2 ? 2 : 1),
                              subsample(height, info->chroma_shift_y)};
    default:
        return (struct plane){shape->size, 1};
    }
}

uint64_t plane_extent(struct plane plane, uint64_t pitch)
{
    uint64_t extent = 0;

    if (__builtin_mul_overflow(plane.rows - 1, pitch, &extent) ||
        __builtin_add_overflow(extent, plane.row_bytes, &extent))
        return UINT64_MAX;
    return extent;
}

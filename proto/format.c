#include "proto/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* No memory is this large, and sums of such sizes cannot overflow. */
#define ARRAY_BYTES_MAX (UINT64_C(1) << 52)

const struct type_info type_infos[TYPE_COUNT] = {
#define X(symbol, number, name, bytes) [number] = {name, bytes},
    TYPE_TABLE(X)
#undef X
};

const struct format_info format_infos[FORMAT_COUNT] = {
#define X(symbol, number, name, family, type, ...)                                                 \
    [number] = {name, FAMILY_##family, TYPE_##type, __VA_ARGS__},
    FORMAT_TABLE(X)
#undef X
};

enum element_type type_from_name(const char *name)
{
    int type = 0;

    while (type < TYPE_COUNT && strcmp(type_infos[type].name, name) != 0)
        type++;
    return (enum element_type)type;
}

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
    if (format == FORMAT_JPEG)
        return failure(
            error, STATUS_BAD_SHAPE,
            "jpeg is a format of outputs only: send a file as bytes, to the step decode");
    if (info->family == FAMILY_BYTES) {
        if (width || height)
            return failure(error, STATUS_BAD_SHAPE,
                           "plain bytes have no width or height: give the image's format too");
        if (size % type_infos[info->type].bytes)
            return failure(error, STATUS_BAD_SHAPE,
                           "%" PRIu64 " bytes are not a whole number of floats", size);
        *shape = shape_make_run((enum format)format, size);
        return STATUS_OK;
    }
    if (info->family == FAMILY_ARRAY)
        return failure(error, STATUS_BAD_SHAPE, "an array needs its type and dimensions");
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

enum status shape_of_array(struct shape *shape, uint32_t type, uint64_t rank,
                           const uint64_t *dimensions, struct error *error)
{
    bool is_empty = false;

    if (type >= TYPE_COUNT)
        return failure(error, STATUS_BAD_SHAPE, "there is no element type %" PRIu32, type);
    if (rank > RANK_MAX)
        return failure(error, STATUS_LIMIT,
                       "the array has %" PRIu64 " dimensions, and the limit is %u", rank, RANK_MAX);
    *shape = (struct shape){.size = type_infos[type].bytes,
                            .format = FORMAT_ARRAY,
                            .type = (uint8_t)type,
                            .rank = (uint8_t)rank};
    for (unsigned i = 0; i < rank; i++) {
        if (dimensions[i] > ARRAY_BYTES_MAX / shape->size)
            return failure(error, STATUS_BAD_SHAPE, "the array is larger than any memory");
        shape->dimensions[i] = dimensions[i];
        shape->size *= max_u64(dimensions[i], 1);
        is_empty |= dimensions[i] == 0;
    }
    shape->size = is_empty ? 0 : shape->size;
    return STATUS_OK;
}

struct shape shape_make(enum format format, uint32_t width, uint32_t height, uint8_t channels)
{
    const struct format_info *info = &format_infos[format];
    struct shape shape = {.format = (uint8_t)format,
                          .type = (uint8_t)info->type,
                          .width = width,
                          .height = height,
                          .channels = channels,
                          .to_source = {1, 0, 0, 0, 1, 0},
                          .picture = {width, height},
                          .source = {width, height}};

    for (unsigned i = 0; i < info->planes; i++) {
        const struct plane plane = shape_plane(&shape, i);

        shape.size += plane.row_bytes * plane.rows;
    }
    if (info->family == FAMILY_TENSOR)
        shape.dimensions[shape.rank++] = channels;
    if (info->family == FAMILY_TENSOR || info->family == FAMILY_PIXELS) {
        shape.dimensions[shape.rank++] = height;
        shape.dimensions[shape.rank++] = width;
    } else {
        shape.dimensions[shape.rank++] = shape.size;
    }
    if (info->family == FAMILY_PIXELS && channels > 1)
        shape.dimensions[shape.rank++] = channels;
    return shape;
}

struct shape shape_make_run(enum format format, uint64_t size)
{
    const enum element_type type = format_infos[format].type;

    return (struct shape){.size = size,
                          .format = (uint8_t)format,
                          .type = (uint8_t)type,
                          .rank = 1,
                          .dimensions = {size / type_infos[type].bytes}};
}

bool shapes_match(const struct shape *a, const struct shape *b)
{
    return a->size == b->size && a->format == b->format && a->type == b->type &&
           a->width == b->width && a->height == b->height && a->matrix == b->matrix &&
           a->range == b->range && a->rank == b->rank &&
           memcmp(a->dimensions, b->dimensions, sizeof a->dimensions) == 0;
}

const char *shape_text(const struct shape *shape, char text[SHAPE_TEXT_BYTES])
{
    const char *format = format_infos[shape->format].name;

    if (shape->width)
        (void)snprintf(text, SHAPE_TEXT_BYTES, "%s %" PRIu32 "x%" PRIu32, format, shape->width,
                       shape->height);
    else if (shape->format != FORMAT_ARRAY)
        (void)snprintf(text, SHAPE_TEXT_BYTES, "%s", format);
    else
        (void)snprintf(text, SHAPE_TEXT_BYTES, "an array of %s%s", type_infos[shape->type].name,
                       shape->rank ? " (" : "");
    for (unsigned i = 0; shape->format == FORMAT_ARRAY && i < shape->rank; i++)
        (void)snprintf(text + strlen(text), SHAPE_TEXT_BYTES - strlen(text), "%" PRIu64 "%s",
                       shape->dimensions[i], i + 1U < shape->rank ? ", " : ")");
    return text;
}

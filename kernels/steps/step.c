#include "kernels/steps/step.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const struct step_kind *const step_kinds[STEP_COUNT] = {
#define X(name, ...) &step_##name,
    ALL_STEPS(X)
#undef X
        & step_fused,
};

struct view view_packed(const struct shape *shape, uint8_t *memory)
{
    struct view view = {.shape = *shape, .planes = {memory}};

    for (unsigned i = 0; i < format_infos[shape->format].planes; i++) {
        struct plane plane = shape_plane(shape, i);

        view.planes[i] = memory;
        view.pitches[i] = plane.row_bytes;
        if (shape->size)
            memory += plane.row_bytes * plane.rows;
    }
    return view;
}

void launch_append(struct launch *launch, uint8_t *table, const void *parameters,
                   const struct view *in, const struct view *out)
{
    const struct step_kind *kind = step_kinds[launch->step];
    struct op_header *op = (void *)(table + launch->op_count++ * kind->op_size);
    uint64_t tiles = kind->describe(op, parameters, in, out);

    op->first_tile = launch->tile_count;
    launch->tile_count += tiles;
}

enum status step_parse_nothing(void *parameters, const struct step_arguments *arguments,
                               struct error *error)
{
    (void)parameters;
    return arguments->count ? step_refuse_argument(&arguments->items[0], error) : STATUS_OK;
}

enum status step_parse_choice(const char *text, const char *const *choices, unsigned *index,
                              struct error *error)
{
    for (*index = 0; choices[*index]; (*index)++)
        if (strcasecmp(text, choices[*index]) == 0)
            return STATUS_OK;
    return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not one of the choices", text);
}

/* Returns the text after the number, or NULL if there is no dimension. */
static const char *parse_dimension(const char *text, uint32_t *value)
{
    *value = 0;
    for (; *text >= '0' && *text <= '9' && *value <= DIMENSION_MAX; text++)
        *value = *value * 10 + (uint32_t)(*text - '0');
    return *value >= 1 && *value <= DIMENSION_MAX ? text : NULL;
}

enum status step_parse_size(const char *text, uint32_t *width, uint32_t *height,
                            struct error *error)
{
    const char *rest = parse_dimension(text, width);

    rest = rest && (*rest == 'x' || *rest == 'X') ? parse_dimension(rest + 1, height) : NULL;
    if (!rest || *rest)
        return failure(error, STATUS_BAD_PIPELINE,
                       "\"%.40s\" is not a size such as 640x360, with sides of 1 to %u", text,
                       DIMENSION_MAX);
    return STATUS_OK;
}

enum status step_parse_number(const char *text, double least, double most, bool whole,
                              double *number, struct error *error)
{
    char *end = NULL;

    *number = strtod(text, &end);
    if (*end || !(*number >= least && *number <= most) || (whole && *number != floor(*number)))
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a %snumber from %.0f to %.0f",
                       text, whole ? "whole " : "", least, most);
    return STATUS_OK;
}

enum status step_check_arguments(const struct step_arguments *arguments, const char *what,
                                 const char *option, struct error *error)
{
    for (unsigned i = 0; i < arguments->count; i++) {
        const char *key = arguments->items[i].key;
        const bool is_option = key && option && strcasecmp(key, option) == 0;

        if (i == 0 && is_option)
            return failure(error, STATUS_BAD_PIPELINE, "the %s must come first", what);
        if (i == 0 ? key != NULL : !is_option)
            return step_refuse_argument(&arguments->items[i], error);
    }
    return arguments->count ? STATUS_OK
                            : failure(error, STATUS_BAD_PIPELINE, "the %s is missing", what);
}

enum status step_refuse_argument(const struct step_argument *argument, struct error *error)
{
    if (argument->key)
        return failure(error, STATUS_BAD_PIPELINE, "there is no option \"%.40s\"", argument->key);
    return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is an argument too many",
                   argument->value);
}

enum status step_require_image(const char *name, const struct shape *in, bool yuv,
                               struct error *error)
{
    const struct format_info *info = &format_infos[in->format];

    if (info->family == FAMILY_PIXELS || (info->family == FAMILY_YUV && yuv))
        return STATUS_OK;
    if (info->family == FAMILY_YUV)
        return failure(
            error, STATUS_BAD_SHAPE,
            "%s does not take %s: put convert=rgb, convert=bgr or convert=gray before it", name,
            info->name);
    if (info->family == FAMILY_BYTES)
        return failure(error, STATUS_BAD_SHAPE,
                       "%s needs an image with a format, width and height, not plain bytes", name);
    return failure(error, STATUS_BAD_SHAPE, "%s needs an 8-bit image: put it before tensor", name);
}

enum status step_keep_image(const char *name, const struct shape *in, struct shape *out,
                            struct error *error)
{
    *out = *in;
    return step_require_image(name, in, false, error);
}

enum status step_require_floats(const struct shape *in, struct error *error)
{
    if (format_infos[in->format].family != FAMILY_BYTES && in->format != FORMAT_TENSOR_F32)
        return failure(error, STATUS_BAD_SHAPE,
                       "add, mul, scale and sum need float32, not %s: put tensor before them",
                       format_infos[in->format].name);
    if (in->size % sizeof(float))
        return failure(error, STATUS_BAD_SHAPE,
                       "%" PRIu64 " bytes are not a whole number of floats", in->size);
    return STATUS_OK;
}

uint64_t pixel_op_describe(struct pixel_op *op, const struct view *in, const struct view *out)
{
    *op = (struct pixel_op){.in = in->planes[0],
                            .out = out->planes[0],
                            .in_pitch = in->pitches[0],
                            .out_pitch = out->pitches[0],
                            .width = out->shape.width,
                            .height = out->shape.height};
    return ((uint64_t)op->width * op->height + TILE_PIXELS - 1) / TILE_PIXELS;
}

uint64_t sample_op_describe(struct pixel_op *op, const struct view *in, const struct view *out)
{
    pixel_op_describe(op, in, out);
    op->width *= out->shape.channels;
    return count_tiles(out->shape.size, TILE_PIXELS);
}

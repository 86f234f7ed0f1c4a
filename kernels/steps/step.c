#include "kernels/steps/step.h"

#include <inttypes.h>
#include <string.h>

void value_set_packed(struct value *value, const struct shape *shape, uint8_t *memory)
{
    struct plane plane = {0};

    value->shape = shape;
    value->size = shape->size;
    for (unsigned i = 0; i < format_infos[shape->format].planes; i++) {
        value->planes[i] = i ? value->planes[i - 1] + plane.rows * plane.row_bytes : memory;
        plane = shape_plane(shape, i);
        value->pitches[i] = plane.row_bytes;
    }
}

struct value value_packed(const struct shape *shape, uint8_t *memory)
{
    struct value value = {0};

    value_set_packed(&value, shape, memory);
    return value;
}

/* A step that streams may have a picture with padding as its output, so it then takes whole rows.
 */
static uint64_t bytes_of_unit(const struct shape *out)
{
    return out->width ? shape_plane(out, 0).row_bytes : RUN_UNIT_BYTES;
}

uint32_t step_count_units(const struct step_kind *kind, const struct option_value *options,
                          const struct shape *in, const struct shape *out)
{
    if (kind->count_units)
        return kind->count_units(options, in, out);
    if (kind->streams)
        return (uint32_t)count_tiles(in->size, bytes_of_unit(out));
    return kind->runs_user_code ? 1
                                : (uint32_t)max_u64((kind->partial_words ? in : out)->height, 1);
}

void step_narrow(const struct step_kind *kind, struct portion portion, struct value in[2],
                 struct value *out)
{
    if (!kind->streams) {
        out->band = (struct band){portion.first, portion.end};
        return;
    }

    const uint64_t unit = bytes_of_unit(out->shape);
    const uint64_t start = portion.first * unit;

    in[0].size = out->size = min_u64(portion.end * unit, in[0].size) - start;
    in[0].planes[0] += start;
    if (kind->takes_second)
        in[1].planes[0] += start;
    if (!kind->partial_words)
        out->planes[0] += out->shape->width ? portion.first * out->pitches[0] : start;
}

struct pass_part step_pass_part(const struct value *out, unsigned pass)
{
    const uint64_t start = (uint64_t)pass * PASS_UNITS;
    const uint64_t bottom = out->band.bottom ? out->band.bottom : UINT32_MAX;

    return (struct pass_part){(uint32_t)min_u64(max_u64(out->band.top, start) - start, PASS_UNITS),
                              (uint32_t)min_u64(max_u64(bottom, start) - start, PASS_UNITS)};
}

enum status step_require_image(const char *name, const struct shape *in, bool yuv,
                               struct error *error)
{
    const enum format_family family = shape_family(in);
    char text[SHAPE_TEXT_BYTES];

    if (family == FAMILY_PIXELS || (family == FAMILY_YUV && yuv))
        return STATUS_OK;
    if (family == FAMILY_YUV)
        return failure(
            error, STATUS_BAD_SHAPE,
            "%s does not take %s: put convert=rgb, convert=bgr or convert=gray before it", name,
            format_infos[in->format].name);
    if (family == FAMILY_TENSOR || (family == FAMILY_ARRAY && shape_has_source(in)))
        return failure(error, STATUS_BAD_SHAPE, "%s needs an 8-bit image: put it before tensor",
                       name);
    return failure(error, STATUS_BAD_SHAPE,
                   "%s needs an image with a format, width and height, not %s", name,
                   family == FAMILY_BYTES ? "plain bytes" : shape_text(in, text));
}

enum status step_require_floats(const struct shape *in, struct error *error)
{
    char text[SHAPE_TEXT_BYTES];

    if (in->format == FORMAT_ARRAY && in->type != TYPE_F32)
        return failure(error, STATUS_BAD_SHAPE,
                       "add, mul, scale and sum need float32, not %s: convert it, or use summary",
                       shape_text(in, text));
    if (in->format != FORMAT_BYTES && in->type != TYPE_F32)
        return failure(error, STATUS_BAD_SHAPE,
                       "add, mul, scale and sum need float32, not %s: put tensor before them",
                       format_infos[in->format].name);
    if (in->size % sizeof(float))
        return failure(error, STATUS_BAD_SHAPE,
                       "%" PRIu64 " bytes are not a whole number of floats", in->size);
    return STATUS_OK;
}

struct shape step_picture(const struct shape *in, enum format format, uint32_t width,
                          uint32_t height)
{
    const uint8_t own_channels = format_infos[format].channels;
    struct shape out = shape_make(format, width, height,
                                  own_channels ? own_channels : (uint8_t)max_u64(in->channels, 1));

    if (in->width)
        step_keep_source(&out, in);
    return out;
}

void step_keep_source(struct shape *out, const struct shape *in)
{
    memcpy(out->to_source, in->to_source, sizeof out->to_source);
    out->source = in->source;
    out->is_drawn = in->is_drawn;
}

void step_map_points(struct shape *out, double scale_x, double scale_y, double left, double top)
{
    for (double *row = out->to_source; row < out->to_source + 6; row += 3) {
        row[2] += row[0] * left + row[1] * top;
        row[0] *= scale_x;
        row[1] *= scale_y;
    }
}

void step_transform_points(struct shape *out, const double t[6])
{
    for (double *row = out->to_source; row < out->to_source + 6; row += 3) {
        const double across = row[0];
        const double down = row[1];

        row[0] = across * t[0] + down * t[3];
        row[1] = across * t[1] + down * t[4];
        row[2] += across * t[2] + down * t[5];
    }
}

void step_forget_points(struct shape *out)
{
    memset(out->to_source, 0, sizeof out->to_source);
    out->is_drawn = true;
}

enum status step_require_points(const char *name, const struct shape *in, struct error *error)
{
    if (in->is_drawn)
        return failure(error, STATUS_BAD_SHAPE,
                       "%s cannot give positions in the source picture after random_crop or "
                       "random_flip: draw the values yourself, for crop={box} or flip={side}",
                       name);
    return STATUS_OK;
}

void pixel_op_describe(struct pixel_op *op, const struct value *in, const struct value *out)
{
    *op = (struct pixel_op){.in = in->planes[0],
                            .out = out->planes[0],
                            .in_pitch = in->pitches[0],
                            .out_pitch = out->pitches[0],
                            .width = out->shape->width,
                            .height = out->shape->height,
                            .top = out->band.top,
                            .bottom = out->band.bottom ? out->band.bottom : out->shape->height};
}

uint64_t sample_op_describe(struct pixel_op *op, const struct value *in, const struct value *out)
{
    pixel_op_describe(op, in, out);
    op->width *= out->shape->channels;
    return pixel_op_span_tiles(op, SPAN_PIXELS);
}

#include "kernels/steps/image/resize.h"

#include "kernels/backend/rows.h"
#include "kernels/steps/image/area.h"
#include "kernels/steps/image/blend.h"
#include "kernels/steps/step.h"

#include <string.h>

/* Input pixels to one output pixel from which they are enough to keep a block busy. */
#define WIDE_AREA_PIXELS 256U

struct parameters {
    uint32_t width;
    uint32_t height;
    unsigned method;
};

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    static const char *const methods[] = {
        [RESIZE_LINEAR] = "linear", [RESIZE_NEAREST] = "nearest", [RESIZE_AREA] = "area", NULL};
    struct parameters *parameters = untyped;
    enum status status = STATUS_OK;

    if (arguments->count == 0)
        return failure(error, STATUS_BAD_PIPELINE, "the size is missing");
    for (unsigned i = 0; i < arguments->count && status == STATUS_OK; i++) {
        const struct step_argument *argument = &arguments->items[i];

        if (i > 1 || argument->key)
            status = step_refuse_argument(argument, error);
        else if (i == 0)
            status =
                step_parse_size(argument->value, &parameters->width, &parameters->height, error);
        else
            status = step_parse_choice(argument->value, methods, &parameters->method, error);
    }
    return status;
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;

    *out = shape_make(in->format, parameters->width, parameters->height, in->channels);
    return step_require_image("resize", in, false, error);
}

int resize_is_by_area(const void *parameters)
{
    return ((const struct parameters *)parameters)->method == RESIZE_AREA;
}

static struct resize_axis make_axis(uint32_t in, uint32_t out)
{
    double growth = (double)out / in;

    return (struct resize_axis){.growth = growth, .stride = 1 / growth, .length = in};
}

static bool chooses_rows(const void *untyped, const struct shape *in, struct row_choice *choice)
{
    const struct parameters *parameters = untyped;

    *choice = (struct row_choice){make_axis(in->height, parameters->height), parameters->method,
                                  parameters->height, 0};
    return parameters->method != RESIZE_AREA;
}

uint64_t resize_describe(struct resize_op *op, unsigned method, const struct view *in,
                         const struct view *out)
{
    *op = (struct resize_op){.across = make_axis(in->shape.width, out->shape.width),
                             .down = make_axis(in->shape.height, out->shape.height),
                             .method = (uint16_t)method,
                             .channels = in->shape.channels};
    if (op->method == RESIZE_AREA && (op->across.growth > 1 || op->down.growth > 1))
        op->method = RESIZE_AREA_ENLARGING;

    const uint64_t tiles = pixel_op_describe(&op->pixels, in, out);
    op->tile_a_pixel =
        op->method == RESIZE_AREA && in->shape.size / out->shape.size >= WIDE_AREA_PIXELS;
    return op->tile_a_pixel ? (uint64_t)out->shape.width * out->shape.height : tiles;
}

static uint64_t describe(void *op, const void *parameters, const struct view *in,
                         const struct view *out)
{
    return resize_describe(op, ((const struct parameters *)parameters)->method, in, out);
}

static void pick(const struct blend *blend, struct colour_row *row, uint32_t y,
                 const uint32_t *columns, size_t count)
{
    const uint8_t *in = blend->op->pixels.in + y * blend->op->pixels.in_pitch;

    if (blend->op->channels == 1) {
        for (size_t i = 0; i < count; i++)
            row->of[0][i] = in[columns[i]];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint8_t *pixel = in + (size_t)3 * columns[i];

        for (int channel = 0; channel < 3; channel++)
            row->of[channel][i] = pixel[channel];
    }
}

static void store(const struct blend *blend, const struct colour_row *row, uint32_t x, uint32_t y,
                  size_t count)
{
    if (blend->op->channels == 1)
        memcpy(resize_output(blend->op, x, y), row->of[0], count);
    else
        colour_row_write(row, 0, resize_output(blend->op, x, y), count);
}

static void run_on_cpu(const void *untyped)
{
    const struct resize_op *op = untyped;

    if (op->method == RESIZE_AREA)
        area_run_on_cpu(op);
    else
        blend_run(&(struct blend){op, pick, store});
}

const struct step_kind step_resize = {.name = "resize",
                                      .parameters_size = sizeof(struct parameters),
                                      .parse = parse,
                                      .chooses_rows = chooses_rows,
                                      IMAGE_STEP_FIELDS(resize)};

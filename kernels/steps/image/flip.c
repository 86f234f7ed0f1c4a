#include "kernels/steps/image/flip.h"

#include "kernels/steps/step.h"

#include <string.h>

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    if (options[0].choice & FLIP_ACROSS)
        step_map_points(out, -1, 1, in->width, 0);
    if (options[0].choice & FLIP_DOWN)
        step_map_points(out, 1, -1, 0, in->height);
    return step_require_image("flip", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct flip_op *op = untyped;

    op->channels = in->shape->channels;
    op->axes = options[0].choice;
    pixel_op_describe(&op->pixels, in, out);
    return pixel_op_span_tiles(&op->pixels, SPAN_PIXELS);
}

/* With a constant number of channels, the compiler can vectorise this loop. */
static void mirror_row(const struct flip_op *op, uint32_t channels, uint32_t y)
{
    const struct flip_op row = {op->pixels, channels, op->axes | FLIP_ACROSS};

    for (uint32_t x = 0; x < row.pixels.width; x++)
        flip_pixel(&row, x, y);
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct flip_op *op = untyped;
    const struct pixel_op *pixels = &op->pixels;

    for (uint32_t y = pixels->top; y < pixels->bottom; y++) {
        const uint32_t from_y = op->axes & FLIP_DOWN ? pixels->height - 1 - y : y;

        if (!(op->axes & FLIP_ACROSS))
            memcpy(sample_out(pixels, 0, y), pixels->in + from_y * pixels->in_pitch,
                   (size_t)pixels->width * op->channels);
        else if (op->channels == 1)
            mirror_row(op, 1, y);
        else
            mirror_row(op, 3, y);
    }
}

const struct step_kind step_flip = {.speed = {1, 500}, IMAGE_STEP_FIELDS(flip)};

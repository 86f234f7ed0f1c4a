#include "kernels/steps/image/letterbox.h"

#include "kernels/steps/step.h"

#include <string.h>

/* The part of the output that the scaled picture fills. */
static struct rectangle picture_in(const struct shape *in, const struct shape *out)
{
    const double scale = fmin((double)out->width / in->width, (double)out->height / in->height);
    const uint32_t width = (uint32_t)fmax(rint(in->width * scale), 1);
    const uint32_t height = (uint32_t)fmax(rint(in->height * scale), 1);

    return (struct rectangle){width, height, (out->width - width) / 2, (out->height - height) / 2,
                              true};
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const struct rectangle *size = &options[LETTERBOX_SIZE].rectangle;

    if (step_require_image("letterbox", in, false, error))
        return error_status(error);
    *out = step_picture(in, in->format, size->width, size->height);

    const struct rectangle box = picture_in(in, out);
    step_map_points(out, (double)in->width / box.width, (double)in->height / box.height, 0, 0);
    step_map_points(out, 1, 1, -(double)box.x, -(double)box.y);
    return STATUS_OK;
}

/* The row of the scaled picture that is nearest to a row of the output. */
static uint32_t row_of_picture(uint32_t y, const struct rectangle *box)
{
    return (uint32_t)min_u64(y - min_u64(y, box->y), box->height);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct rectangle box = picture_in(in->shape, out->shape);
    const struct shape scaled = step_picture(in->shape, in->shape->format, box.width, box.height);
    struct letterbox_op *op = untyped;
    struct value picture = *out;

    op->left = box.x;
    op->top = box.y;
    op->pad = (uint8_t)options[LETTERBOX_PAD].number;
    picture.shape = &scaled;
    picture.size = scaled.size;
    picture.planes[0] += box.y * out->pitches[0] + (uint64_t)box.x * scaled.channels;
    resize_describe(&op->picture, RESIZE_LINEAR, in, &picture);

    pixel_op_describe(&op->pixels, in, out);
    op->picture.pixels.top = row_of_picture(op->pixels.top, &box);
    op->picture.pixels.bottom = row_of_picture(op->pixels.bottom, &box);
    return resize_count_tiles(&op->pixels, scaled.channels);
}

static void run_on_cpu(const void *untyped)
{
    const struct letterbox_op *op = untyped;

    for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++)
        memset(sample_out(&op->pixels, 0, y), op->pad,
               (size_t)op->pixels.width * op->picture.channels);
    step_resize.code.run_on_cpu(&op->picture);
}

const struct step_kind step_letterbox = {.speed = {3, 1500}, IMAGE_STEP_FIELDS(letterbox)};

#include "kernels/steps/image/crop.h"

#include "kernels/steps/step.h"

#include <math.h>
#include <string.h>

/* An odd margin is halved as torchvision does it, with a tie going to the even number. */
static uint32_t centre(uint32_t part, uint32_t whole)
{
    return (uint32_t)rint((whole - part) / 2.0);
}

static struct rectangle rectangle_in(const struct option_value *options, const struct shape *in)
{
    struct rectangle box = options[0].rectangle;

    if (!box.has_corner) {
        box.x = centre(box.width, in->width);
        box.y = centre(box.height, in->height);
    }
    return box;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const struct rectangle *given = &options[0].rectangle;

    if (step_require_image("crop", in, false, error))
        return error_status(error);
    if (!given->has_corner && (given->width > in->width || given->height > in->height))
        return failure(error, STATUS_BAD_SHAPE,
                       "crop=%ux%u reaches outside the %ux%u image: resize first, or use letterbox",
                       given->width, given->height, in->width, in->height);

    const struct rectangle box = rectangle_in(options, in);
    if (box.x + box.width > in->width || box.y + box.height > in->height)
        return failure(error, STATUS_BAD_SHAPE, "crop=%ux%u+%u+%u reaches outside the %ux%u image",
                       box.width, box.height, box.x, box.y, in->width, in->height);
    *out = step_picture(in, in->format, box.width, box.height);
    step_map_points(out, 1, 1, box.x, box.y);
    return STATUS_OK;
}

uint8_t *crop_corner(const struct option_value *options, const struct value *in)
{
    const struct rectangle box = rectangle_in(options, in->shape);

    return in->planes[0] + box.y * in->pitches[0] + (uint64_t)box.x * in->shape->channels;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct pixel_op *op = untyped;
    const uint64_t tiles = sample_op_describe(op, in, out);

    op->in = crop_corner(options, in);
    return tiles;
}

static void run_on_cpu(const void *untyped)
{
    const struct pixel_op *op = untyped;

    for (uint32_t y = op->top; y < op->bottom; y++)
        memcpy(sample_out(op, 0, y), op->in + y * op->in_pitch, op->width);
}

const struct step_kind step_crop = {.speed = {1, 100}, IMAGE_STEP_FIELDS(crop)};

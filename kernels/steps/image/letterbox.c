#include "kernels/steps/image/letterbox.h"

#include "kernels/steps/step.h"

#include <string.h>

struct parameters {
    uint32_t width;
    uint32_t height;
    double pad;
};

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    struct parameters *parameters = untyped;

    if (step_check_arguments(arguments, "size", "pad", error) ||
        step_parse_size(arguments->items[0].value, &parameters->width, &parameters->height, error))
        return error_status(error);
    return step_parse_number(arguments->count > 1 ? arguments->items[1].value : "114", 0, UINT8_MAX,
                             true, &parameters->pad, error);
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;

    *out = shape_make(in->format, parameters->width, parameters->height, in->channels);
    return step_require_image("letterbox", in, false, error);
}

static uint64_t describe(void *untyped, const void *parameters, const struct view *in,
                         const struct view *out)
{
    const struct shape *from = &in->shape;
    const double scale =
        fmin((double)out->shape.width / from->width, (double)out->shape.height / from->height);
    struct letterbox_op *op = untyped;
    struct view picture = *out;

    picture.shape = shape_make(from->format, (uint32_t)fmax(rint(from->width * scale), 1),
                               (uint32_t)fmax(rint(from->height * scale), 1), from->channels);
    op->left = (out->shape.width - picture.shape.width) / 2;
    op->top = (out->shape.height - picture.shape.height) / 2;
    op->pad = (uint8_t)((const struct parameters *)parameters)->pad;
    picture.planes[0] += op->top * out->pitches[0] + (uint64_t)op->left * from->channels;
    resize_describe(&op->picture, RESIZE_LINEAR, in, &picture);
    return pixel_op_describe(&op->pixels, in, out);
}

static void run_on_cpu(const void *untyped)
{
    const struct letterbox_op *op = untyped;

    for (uint32_t y = 0; y < op->pixels.height; y++)
        memset(sample_out(&op->pixels, 0, y), op->pad,
               (size_t)op->pixels.width * op->picture.channels);
    step_resize.run_on_cpu(&op->picture);
}

const struct step_kind step_letterbox = {.name = "letterbox",
                                         .parameters_size = sizeof(struct parameters),
                                         .parse = parse,
                                         IMAGE_STEP_FIELDS(letterbox)};

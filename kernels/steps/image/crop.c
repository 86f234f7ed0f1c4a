#include "kernels/steps/image/crop.h"

#include "kernels/steps/step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parameters {
    uint32_t width;
    uint32_t height;
    uint32_t corner[2];
};

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    struct parameters *parameters = untyped;
    char size[32];

    if (step_check_arguments(arguments, "rectangle", NULL, error))
        return error_status(error);
    const char *text = arguments->items[0].value;
    const char *rest = text + strcspn(text, "+");
    bool valid = snprintf(size, sizeof size, "%.*s", (int)(rest - text), text) < (int)sizeof size &&
                 !step_parse_size(size, &parameters->width, &parameters->height, error);

    for (int i = 0; i < 2 && valid; i++) {
        const size_t digits = *rest == '+' ? strspn(rest + 1, "0123456789") : 0;

        valid = digits >= 1 && digits <= 7;
        parameters->corner[i] = valid ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
        rest += valid ? 1 + digits : 0;
    }
    if (!valid || *rest)
        return failure(error, STATUS_BAD_PIPELINE,
                       "\"%.40s\" is not a rectangle such as 640x360+0+60", text);
    return STATUS_OK;
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;
    const uint32_t *corner = parameters->corner;

    if (step_require_image("crop", in, false, error))
        return error_status(error);
    if (corner[0] + parameters->width > in->width || corner[1] + parameters->height > in->height)
        return failure(error, STATUS_BAD_SHAPE, "crop=%ux%u+%u+%u reaches outside the %ux%u image",
                       parameters->width, parameters->height, corner[0], corner[1], in->width,
                       in->height);
    *out = shape_make(in->format, parameters->width, parameters->height, in->channels);
    return STATUS_OK;
}

static uint64_t describe(void *untyped, const void *parameters, const struct view *in,
                         const struct view *out)
{
    const uint32_t *corner = ((const struct parameters *)parameters)->corner;
    struct pixel_op *op = untyped;
    const uint64_t tiles = sample_op_describe(op, in, out);

    op->in += corner[1] * op->in_pitch + (uint64_t)corner[0] * in->shape.channels;
    return tiles;
}

static void run_on_cpu(const void *untyped)
{
    const struct pixel_op *op = untyped;

    for (uint32_t y = 0; y < op->height; y++)
        memcpy(sample_out(op, 0, y), op->in + y * op->in_pitch, op->width);
}

const struct step_kind step_crop = {.name = "crop",
                                    .parameters_size = sizeof(struct parameters),
                                    .parse = parse,
                                    IMAGE_STEP_FIELDS(crop)};

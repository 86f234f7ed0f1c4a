#include "kernels/steps/image/random_crop.h"

#include "kernels/steps/image/antialias.h"
#include "kernels/steps/step.h"

/* This many rectangles are drawn before the step settles for the middle. */
#define ATTEMPTS 10

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const struct rectangle *size = &options[RANDOM_CROP_SIZE].rectangle;

    if (step_require_image("random_crop", in, false, error))
        return error_status(error);
    *out = step_picture(in, in->format, size->width, size->height);
    step_forget_points(out);
    return STATUS_OK;
}

/* A plan serves every draw, so this counts the largest. */
static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    return antialias_work(options[RANDOM_CROP_METHOD].choice, in, out);
}

/* The largest rectangle whose ratio is allowed. */
static struct rectangle middle_of(const struct shape *in, struct interval ratio)
{
    const double own_ratio = (double)in->width / in->height;
    struct rectangle box = {.width = in->width, .height = in->height};

    if (own_ratio < ratio.low)
        box.height = (uint32_t)fmax(rint(in->width / ratio.low), 1);
    else if (own_ratio > ratio.high)
        box.width = (uint32_t)fmax(rint(in->height * ratio.high), 1);
    box.x = (in->width - box.width) / 2;
    box.y = (in->height - box.height) / 2;
    return box;
}

static struct rectangle draw_rectangle(const struct option_value *options, const struct shape *in,
                                       struct draws draws)
{
    const struct interval scale = options[RANDOM_CROP_SCALE].interval;
    const struct interval ratio = options[RANDOM_CROP_RATIO].interval;
    const double log_low = log(ratio.low);
    const double log_high = log(ratio.high);

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const double area =
            (double)in->width * in->height * draws_uniform(&draws, scale.low, scale.high);
        const double aspect = exp(draws_uniform(&draws, log_low, log_high));
        const double width = rint(sqrt(area * aspect));
        const double height = rint(sqrt(area / aspect));

        if (width < 1 || width > in->width || height < 1 || height > in->height)
            continue;

        struct rectangle box = {.width = (uint32_t)width, .height = (uint32_t)height};
        box.y = draws_below(&draws, in->height - box.height + 1);
        box.x = draws_below(&draws, in->width - box.width + 1);
        return box;
    }
    return middle_of(in, ratio);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct shape *whole = in->shape;
    const struct rectangle box = draw_rectangle(options, whole, out->draws);
    const struct shape cropped = shape_make(whole->format, box.width, box.height, whole->channels);
    struct value part = *in;

    part.shape = &cropped;
    part.size = cropped.size;
    part.planes[0] += box.y * in->pitches[0] + (uint64_t)box.x * whole->channels;
    return antialias_describe(op, options[RANDOM_CROP_METHOD].choice, &part, out);
}

const struct step_kind step_random_crop = {
    .spec = &random_crop_spec,
    .code = {sizeof(struct antialias_op), antialias_run_on_cpu, ON_CUDA(antialias_cuda)},
    .is_random = true,
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {1, 500},
    .shape = shape,
    .work = work,
    .describe = describe,
};

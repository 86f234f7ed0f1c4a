#include "kernels/steps/image/pairs.h"

#include "kernels/steps/image/crop.h"
#include "kernels/steps/image/tensor.h"
#include "kernels/steps/image/window.h"

static const struct option_value *after(const struct step_spec *first,
                                        const struct option_value *options)
{
    return options + spec_option_count(first);
}

static uint64_t describe_with_threshold(struct window_op *op, const struct step_kind *window,
                                        const struct option_value *window_options, double level,
                                        const struct value *in, const struct value *out)
{
    const uint64_t tiles = window->describe(op, window_options, in, out);

    op->has_threshold = true;
    op->level = (uint8_t)level;
    return tiles;
}

static uint64_t describe_blur(void *op, const struct option_value *options, const struct value *in,
                              const struct value *out)
{
    return describe_with_threshold(op, &step_blur, options, after(&blur_spec, options)->number, in,
                                   out);
}

/* A threshold keeps the order of values, so it may as well come after their maximum or minimum. */
static uint64_t describe_dilate(void *op, const struct option_value *options,
                                const struct value *in, const struct value *out)
{
    return describe_with_threshold(op, &step_dilate, after(&threshold_spec, options),
                                   options->number, in, out);
}

static uint64_t describe_erode(void *op, const struct option_value *options, const struct value *in,
                               const struct value *out)
{
    return describe_with_threshold(op, &step_erode, after(&threshold_spec, options),
                                   options->number, in, out);
}

static uint64_t work_after_threshold(const struct option_value *options, const struct shape *in,
                                     const struct shape *out)
{
    return window_work(after(&threshold_spec, options), in, out);
}

#define WINDOW_PAIR(pair_name, work_call, describe_call)                                           \
    {                                                                                              \
        .spec = &(const struct step_spec){.name = (pair_name)}, WINDOW_OP_FIELDS,                  \
        .work = (work_call), .describe = (describe_call)                                           \
    }

static const struct step_kind blur_threshold =
    WINDOW_PAIR("blur with threshold", window_work, describe_blur);
static const struct step_kind threshold_dilate =
    WINDOW_PAIR("threshold with dilate", work_after_threshold, describe_dilate);
static const struct step_kind threshold_erode =
    WINDOW_PAIR("threshold with erode", work_after_threshold, describe_erode);

static uint32_t count_cropped_rows(const struct option_value *options, const struct shape *in,
                                   const struct shape *out)
{
    (void)in, (void)out;
    return options->rectangle.height;
}

static uint64_t describe_tensor(void *op, const struct option_value *options,
                                const struct value *in, const struct value *out)
{
    const struct shape shape = shape_make(in->shape->format, options->rectangle.width,
                                          options->rectangle.height, in->shape->channels);
    struct value cropped = *in;

    cropped.shape = &shape;
    cropped.size = shape.size;
    cropped.planes[0] = crop_corner(options, in);
    return step_tensor.describe(op, after(&crop_spec, options), &cropped, out);
}

static const struct step_kind crop_tensor = {
    .spec = &(const struct step_spec){.name = "crop with tensor"},
    TENSOR_OP_FIELDS,
    .count_units = count_cropped_rows,
    .describe = describe_tensor,
};

const struct step_pair step_pairs[] = {
    {&step_blur, &step_threshold, &blur_threshold, STEP_blur},
    {&step_threshold, &step_dilate, &threshold_dilate, STEP_dilate},
    {&step_threshold, &step_erode, &threshold_erode, STEP_erode},
    {&step_crop, &step_tensor, &crop_tensor, STEP_tensor},
    {0},
};

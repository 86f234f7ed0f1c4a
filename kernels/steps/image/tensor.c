#include "kernels/steps/image/tensor.h"

#include "kernels/steps/step.h"

#include <stdlib.h>
#include <strings.h>

struct per_colour {
    float values[3]; /* red, green, blue */
    bool separate;   /* three were given */
};

struct parameters {
    unsigned half;
    struct per_colour mean;
    struct per_colour deviation;
};

/* The daemon stays in the C locale, so the decimal mark is a point. */
static enum status parse_per_colour(const struct step_argument *argument, struct per_colour *out,
                                    struct error *error)
{
    const char *text = argument->value;
    unsigned count = 0;
    bool valid = true;

    for (bool more = true; more && valid; count++) {
        char *end = NULL;
        float value = (float)strtod(text, &end);

        more = *end == '/';
        valid = count < 3 && end != text && isfinite(value) && (more || !*end);
        for (unsigned i = count; i < 3; i++)
            out->values[i] = value;
        text = end + more;
    }
    if (!valid || count == 2)
        return failure(
            error, STATUS_BAD_PIPELINE,
            "%s must be one finite number or three, as in 0.485/0.456/0.406, not \"%.40s\"",
            argument->key, argument->value);
    out->separate = count == 3;
    return STATUS_OK;
}

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    static const char *const types[] = {"f32", "f16", NULL};
    struct parameters *parameters = untyped;
    const float *deviation = parameters->deviation.values;
    enum status status = STATUS_OK;

    parameters->deviation = (struct per_colour){.values = {1, 1, 1}};
    for (unsigned i = 0; i < arguments->count && status == STATUS_OK; i++) {
        const struct step_argument *argument = &arguments->items[i];

        if (i == 0 && !argument->key)
            status = step_parse_choice(argument->value, types, &parameters->half, error);
        else if (argument->key && strcasecmp(argument->key, "mean") == 0)
            status = parse_per_colour(argument, &parameters->mean, error);
        else if (argument->key && strcasecmp(argument->key, "std") == 0)
            status = parse_per_colour(argument, &parameters->deviation, error);
        else
            status = step_refuse_argument(argument, error);
    }
    if (status == STATUS_OK && (deviation[0] == 0 || deviation[1] == 0 || deviation[2] == 0))
        status = failure(error, STATUS_BAD_PIPELINE, "std cannot be 0");
    return status;
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;

    if (in->format == FORMAT_GRAY && (parameters->mean.separate || parameters->deviation.separate))
        return failure(error, STATUS_BAD_SHAPE,
                       "tensor has three values for mean or std, but the image is gray: give one, "
                       "or put convert=rgb before it");
    *out = shape_make(parameters->half ? FORMAT_TENSOR_F16 : FORMAT_TENSOR_F32, in->width,
                      in->height, in->channels);
    return step_require_image("tensor", in, false, error);
}

static uint64_t describe(void *untyped_op, const void *untyped_parameters, const struct view *in,
                         const struct view *out)
{
    const struct parameters *parameters = untyped_parameters;
    struct tensor_op *op = untyped_op;

    for (unsigned channel = 0; channel < 3; channel++) {
        unsigned colour = in->shape.format == FORMAT_BGR ? 2 - channel : channel;

        op->mean[channel] = parameters->mean.values[colour];
        op->deviation[channel] = parameters->deviation.values[colour];
    }
    op->channels = in->shape.channels;
    op->sample_bytes = format_infos[out->shape.format].sample_bytes;
    return pixel_op_describe(&op->pixels, in, out);
}

/* tensor_pixel for one channel, with each of its 256 values worked out once. */
static void fill_channel(const struct tensor_op *op, uint32_t channel)
{
    float singles[256];
    uint16_t halves[256];

    for (unsigned sample = 0; sample < 256; sample++) {
        singles[sample] = tensor_value(op, channel, (uint8_t)sample);
        halves[sample] = half_from_float(singles[sample]);
    }
    for (uint32_t y = 0; y < op->pixels.height; y++) {
        const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch + channel;
        void *out = tensor_row(op, channel, y);

        for (size_t x = 0; x < op->pixels.width; x++) {
            if (op->sample_bytes == sizeof(float))
                ((float *)out)[x] = singles[in[x * op->channels]];
            else
                ((uint16_t *)out)[x] = halves[in[x * op->channels]];
        }
    }
}

static void run_on_cpu(const void *untyped)
{
    const struct tensor_op op = *(const struct tensor_op *)untyped;

    for (uint32_t channel = 0; channel < op.channels; channel++)
        fill_channel(&op, channel);
}

const struct step_kind step_tensor = {.name = "tensor",
                                      .parameters_size = sizeof(struct parameters),
                                      .parse = parse,
                                      IMAGE_STEP_FIELDS(tensor)};

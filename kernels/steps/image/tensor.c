#include "kernels/steps/image/tensor.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{

    if (in->format == FORMAT_GRAY &&
        (options[TENSOR_MEAN].colours.are_separate || options[TENSOR_STD].colours.are_separate))
        return failure(error, STATUS_BAD_SHAPE,
                       "tensor has three values for mean or std, but the image is gray: give one, "
                       "or put convert=rgb before it");
    *out = step_picture(in, options[TENSOR_TYPE].choice ? FORMAT_TENSOR_F16 : FORMAT_TENSOR_F32,
                        in->width, in->height);
    return step_require_image("tensor", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct tensor_op *op = untyped;

    for (unsigned channel = 0; channel < 3; channel++) {
        unsigned colour = in->shape->format == FORMAT_BGR ? 2 - channel : channel;

        op->mean[channel] = options[TENSOR_MEAN].colours.values[colour];
        op->deviation[channel] = options[TENSOR_STD].colours.values[colour];
    }
    op->channels = in->shape->channels;
    op->sample_bytes = type_infos[out->shape->type].bytes;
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
    for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++) {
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

const struct step_kind step_tensor = {.speed = {1, 100}, IMAGE_STEP_FIELDS(tensor)};

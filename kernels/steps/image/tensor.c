#include "kernels/steps/image/tensor.h"

#include "kernels/steps/step.h"

static enum status check(const struct option_value *options, struct error *error)
{
    if (options[TENSOR_TYPE].choice == TENSOR_U8 &&
        (options[TENSOR_MEAN].is_given || options[TENSOR_STD].is_given ||
         options[TENSOR_SCALE].is_given))
        return failure(error, STATUS_BAD_PIPELINE,
                       "u8 keeps the samples as they are, so it takes no mean, std or scale");
    return STATUS_OK;
}

static bool is_interleaved(const struct option_value *options)
{
    return options[TENSOR_LAYOUT].choice == TENSOR_HWC;
}

/* The tensor formats are floats in planes. Any other result is a typed array. */
static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    static const enum element_type types[] = {
        [TENSOR_F32] = TYPE_F32, [TENSOR_F16] = TYPE_F16, [TENSOR_U8] = TYPE_U8};
    const enum element_type type = types[options[TENSOR_TYPE].choice];
    const uint64_t planar[] = {in->channels, in->height, in->width};
    const uint64_t interleaved[] = {in->height, in->width, in->channels};

    if (step_require_image("tensor", in, false, error))
        return error_status(error);
    if (in->format == FORMAT_GRAY &&
        (options[TENSOR_MEAN].colours.are_separate || options[TENSOR_STD].colours.are_separate))
        return failure(error, STATUS_BAD_SHAPE,
                       "tensor has three values for mean or std, but the image is gray: give one, "
                       "or put convert=rgb before it");
    if (type != TYPE_U8 && !is_interleaved(options)) {
        *out = step_picture(in, type == TYPE_F16 ? FORMAT_TENSOR_F16 : FORMAT_TENSOR_F32, in->width,
                            in->height);
        return STATUS_OK;
    }
    if (shape_of_array(out, type, 3, is_interleaved(options) ? interleaved : planar, error))
        return error_status(error);
    step_keep_source(out, in);
    out->picture = in->picture;
    return STATUS_OK;
}

struct shape tensor_picture(const struct option_value *options, const struct shape *tensor)
{
    const uint64_t *sides = tensor->dimensions + !is_interleaved(options);

    return (struct shape){.channels = (uint8_t)tensor->dimensions[is_interleaved(options) ? 2 : 0],
                          .width = (uint32_t)sides[1],
                          .height = (uint32_t)sides[0]};
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)options, (void)out;
    return in->height;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct option_value *scale = &options[TENSOR_SCALE];
    struct tensor_op *op = untyped;
    struct value picture = *out;

    for (unsigned channel = 0; channel < 3; channel++) {
        unsigned colour = in->shape->format == FORMAT_BGR ? 2 - channel : channel;

        op->mean[channel] = options[TENSOR_MEAN].colours.values[colour];
        op->deviation[channel] = options[TENSOR_STD].colours.values[colour];
    }
    op->channels = in->shape->channels;
    op->sample_bytes = type_infos[out->shape->type].bytes;
    op->multiplier = scale->is_given ? (float)scale->number : 1;
    op->divisor = scale->is_given ? 1 : 255;
    op->pixel_pitch = op->sample_bytes * (is_interleaved(options) ? op->channels : 1U);
    /* An array is packed, and has no sides or pitch of its own. */
    picture.shape = in->shape;
    if (out->shape->format == FORMAT_ARRAY)
        picture.pitches[0] = (uint64_t)in->shape->width * op->pixel_pitch;
    op->channel_pitch =
        is_interleaved(options) ? op->sample_bytes : in->shape->height * picture.pitches[0];
    pixel_op_describe(&op->pixels, in, &picture);
    return pixel_op_span_tiles(&op->pixels, SHORT_SPAN_PIXELS);
}

/* Each of the channel's 256 values is worked out once. */
static void fill_channel(const struct tensor_op *op, uint32_t channel)
{
    uint32_t bits[256];

    for (unsigned sample = 0; sample < 256; sample++)
        bits[sample] = tensor_bits(op, channel, (uint8_t)sample);
    for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++) {
        const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch + channel;

        for (uint32_t x = 0; x < op->pixels.width; x++)
            tensor_store(op, op->sample_bytes, channel, x, y, bits[in[(size_t)x * op->channels]]);
    }
}

void tensor_run_on_cpu(const void *untyped)
{
    const struct tensor_op op = *(const struct tensor_op *)untyped;

    for (uint32_t channel = 0; channel < op.channels; channel++)
        fill_channel(&op, channel);
}

const struct step_kind step_tensor = {
    .spec = &tensor_spec,
    TENSOR_OP_FIELDS,
    .check = check,
    .shape = shape,
    .count_units = count_units,
    .describe = describe,
};

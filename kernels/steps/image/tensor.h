/* tensor: an image to normalised floats or to bytes, in the layout that a model wants. */
#ifndef KERNELS_STEPS_IMAGE_TENSOR_H
#define KERNELS_STEPS_IMAGE_TENSOR_H

#include "kernels/backend/op.h"

#include <math.h>
#include <string.h>

enum tensor_option {
    TENSOR_TYPE,
    TENSOR_MEAN,
    TENSOR_STD,
    TENSOR_LAYOUT,
    TENSOR_SCALE,
};

/* These two are in the order of the options' choices. */
enum tensor_type {
    TENSOR_F32,
    TENSOR_F16,
    TENSOR_U8,
};

enum tensor_layout {
    TENSOR_CHW,
    TENSOR_HWC,
};

struct tensor_op {
    struct pixel_op pixels; /* the output and its pitches are aligned to a sample */
    uint64_t channel_pitch;
    uint32_t pixel_pitch;
    uint16_t channels;
    uint16_t sample_bytes;
    /* One of these two is 1, since dividing by 255 is not quite multiplying by its inverse. */
    float multiplier;
    float divisor;
    float mean[3];
    float deviation[3];
};

struct option_value;
struct shape;

/* The picture that the step made `tensor` of. Only its sides and channels are set. */
struct shape tensor_picture(const struct option_value *options, const struct shape *tensor);

/* To the nearest binary16, ties to even. `value` is not a NaN. */
SHARED_CODE uint16_t half_from_float(float value)
{
    const float magnitude = fabsf(value);
    uint32_t bits = 0;

    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000;
    if (magnitude >= 65520.0F)
        return (uint16_t)(sign | 0x7C00);
    /* Below the smallest normal number, halves are the multiples of 2^-24. */
    if (magnitude < 1.0F / 16384)
        return (uint16_t)(sign | (uint32_t)rintf(magnitude * 16777216.0F));

    const uint32_t rebiased = (bits & 0x7FFFFFFF) - ((127U - 15U) << 23);
    return (uint16_t)(sign | (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13);
}

/* The bits that the output has for a sample. */
SHARED_CODE uint32_t tensor_bits(const struct tensor_op *op, uint32_t channel, uint8_t sample)
{
    if (op->sample_bytes == sizeof sample)
        return sample;

    const float value =
        ((float)sample * op->multiplier / op->divisor - op->mean[channel]) / op->deviation[channel];
    uint32_t bits = 0;

    memcpy(&bits, &value, sizeof bits);
    return op->sample_bytes == sizeof value ? bits : half_from_float(value);
}

/* `sample_bytes` is the op's. A caller that passes a constant gets code with no branch. */
SHARED_CODE void tensor_store(const struct tensor_op *op, uint32_t sample_bytes, uint32_t channel,
                              uint32_t x, uint32_t y, uint32_t bits)
{
    void *out = op->pixels.out + channel * op->channel_pitch + y * op->pixels.out_pitch +
                (uint64_t)x * op->pixel_pitch;

    if (sample_bytes == sizeof(uint32_t))
        *(uint32_t *)out = bits;
    else if (sample_bytes == sizeof(uint16_t))
        *(uint16_t *)out = (uint16_t)bits;
    else
        *(uint8_t *)out = (uint8_t)bits;
}

extern const struct cuda_code tensor_cuda;
void tensor_run_on_cpu(const void *untyped);

/* What the step_kind of every step with a tensor_op has. */
#define TENSOR_OP_FIELDS                                                                           \
    .code = {sizeof(struct tensor_op), tensor_run_on_cpu, ON_CUDA(tensor_cuda)},                   \
    .speed = {0.5F, 100}, .in_place_bytes = IMAGE_IN_PLACE_BYTES

#endif

/* tensor: an image to normalised floats, channel by channel. */
#ifndef KERNELS_STEPS_IMAGE_TENSOR_H
#define KERNELS_STEPS_IMAGE_TENSOR_H

#include "kernels/backend/op.h"

#include <math.h>
#include <string.h>

enum tensor_option {
    TENSOR_TYPE,
    TENSOR_MEAN,
    TENSOR_STD,
};

struct tensor_op {
    struct pixel_op pixels; /* the output and its pitch are aligned to a sample */
    float mean[3];
    float deviation[3];
    uint32_t channels;
    uint32_t sample_bytes;
};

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

SHARED_CODE float tensor_value(const struct tensor_op *op, uint32_t channel, uint8_t sample)
{
    return ((float)sample / 255.0F - op->mean[channel]) / op->deviation[channel];
}

SHARED_CODE void *tensor_row(const struct tensor_op *op, uint32_t channel, uint32_t y)
{
    return op->pixels.out + ((uint64_t)channel * op->pixels.height + y) * op->pixels.out_pitch;
}

SHARED_CODE void tensor_pixel(const struct tensor_op *op, uint32_t x, uint32_t y)
{
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch + (uint64_t)x * op->channels;

    for (uint32_t channel = 0; channel < op->channels; channel++) {
        const float value = tensor_value(op, channel, in[channel]);

        if (op->sample_bytes == sizeof(float))
            ((float *)tensor_row(op, channel, y))[x] = value;
        else
            ((uint16_t *)tensor_row(op, channel, y))[x] = half_from_float(value);
    }
}

extern const struct cuda_code tensor_cuda;

#endif

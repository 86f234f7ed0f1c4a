/* resize with `cubic` and without `antialias`, by the rules of OpenCV's INTER_CUBIC. Each output
 * pixel is a sum over 4 x 4 input pixels. It is rounded only once, so the order of adding does not
 * matter. */
#ifndef KERNELS_STEPS_IMAGE_CUBIC_H
#define KERNELS_STEPS_IMAGE_CUBIC_H

#include "kernels/backend/taps.h"
#include "kernels/steps/image/patch.h"

#define CUBIC_PATCH_ROWS 32U
#define CUBIC_TAPS 4U

struct cubic_axis {
    double stride;   /* in the input, from one output pixel to the next */
    uint64_t length; /* of the input */
};

struct cubic_op {
    struct pixel_op pixels;
    struct cubic_axis across;
    struct cubic_axis down;
    uint64_t channels;
};

/* The input pixels that make one output pixel, along one axis. */
struct cubic_taps {
    int32_t first; /* It may lie before the input, and the last one past it. */
    int32_t weights[CUBIC_TAPS];
};

SHARED_CODE struct cubic_taps cubic_taps_at(const struct cubic_axis *axis, uint32_t at)
{
    const float slope = -0.75F; /* of the filter, one pixel from its middle */
    const float centre = (float)((at + 0.5) * axis->stride - 0.5);
    const float whole = floorf(centre);
    struct cubic_taps taps = {(int32_t)whole - 1, {0}};

    for (uint32_t side = 0; side < 2; side++) {
        const float x = side ? 1 - (centre - whole) : centre - whole;
        const float inner = ((slope + 2) * x - (slope + 3)) * x * x + 1;
        const float outer = slope * x * (1 - x) * (1 - x);

        taps.weights[side ? 2 : 1] = (int32_t)rintf(inner * RESIZE_WEIGHT_ONE);
        taps.weights[side ? 3 : 0] = (int32_t)rintf(outer * RESIZE_WEIGHT_ONE);
    }
    return taps;
}

/* The edge is repeated. */
SHARED_CODE uint32_t cubic_position(const struct cubic_axis *axis, const struct cubic_taps *taps,
                                    uint32_t tap)
{
    return resize_clamp(taps->first + (int32_t)tap, (uint32_t)axis->length);
}

SHARED_CODE int32_t cubic_sum_across(const struct cubic_axis *axis, const struct cubic_taps *taps,
                                     const uint8_t *row, uint32_t channels)
{
    int32_t sum = 0;

    for (uint32_t tap = 0; tap < CUBIC_TAPS; tap++)
        sum += taps->weights[tap] * row[(size_t)cubic_position(axis, taps, tap) * channels];
    return sum;
}

/* The sum has both axes' weights in it. It is below 1.45 x 255 x 2^22, which fits. */
SHARED_CODE uint8_t cubic_round(int32_t sum)
{
    const int32_t sample = (sum + (1 << 21)) >> 22;

    return (uint8_t)(sample < 0 ? 0 : sample < UINT8_MAX ? sample : UINT8_MAX);
}

extern const struct cuda_code cubic_cuda;

#endif

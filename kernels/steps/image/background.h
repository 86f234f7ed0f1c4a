/* background: the absolute difference from a running average, which is its state. */
#ifndef KERNELS_STEPS_IMAGE_BACKGROUND_H
#define KERNELS_STEPS_IMAGE_BACKGROUND_H

#include "kernels/backend/op.h"

#include <math.h>

struct background_op {
    struct pixel_op pixels;
    const float *before; /* NULL for the first frame */
    float *after;
    float alpha;
};

SHARED_CODE float background_average(float alpha, uint8_t now, float before)
{
    return (float)now * alpha + before * (1 - alpha);
}

/* With a tiny alpha, rounding can carry the average past 255. */
SHARED_CODE uint8_t background_distance(uint8_t now, float average)
{
    return sample_distance(now, (uint8_t)rintf(average < UINT8_MAX ? average : UINT8_MAX));
}

SHARED_CODE void background_sample(const struct background_op *op, uint32_t x, uint32_t y)
{
    const uint64_t at = (uint64_t)y * op->pixels.width + x;
    const uint8_t now = sample_in(&op->pixels, x, y);
    const float average =
        op->before ? background_average(op->alpha, now, op->before[at]) : (float)now;

    op->after[at] = average;
    *sample_out(&op->pixels, x, y) = background_distance(now, average);
}

extern const struct cuda_code background_cuda;

#endif

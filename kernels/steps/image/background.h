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

SHARED_CODE void background_sample(const struct background_op *op, uint32_t x, uint32_t y)
{
    const uint64_t at = (uint64_t)y * op->pixels.width + x;
    const uint8_t now = sample_in(&op->pixels, x, y);
    const float average =
        op->before ? (float)now * op->alpha + op->before[at] * (1 - op->alpha) : (float)now;

    op->after[at] = average;
    /* With a tiny alpha, rounding can carry the average past 255. */
    *sample_out(&op->pixels, x, y) =
        sample_distance(now, (uint8_t)rintf(average < UINT8_MAX ? average : UINT8_MAX));
}

extern const struct cuda_code background_cuda;

#endif

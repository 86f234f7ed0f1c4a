/* diff: the absolute difference from the frame before, which is its state. */
#ifndef KERNELS_STEPS_IMAGE_DIFF_H
#define KERNELS_STEPS_IMAGE_DIFF_H

#include "kernels/backend/op.h"

struct diff_op {
    struct pixel_op pixels;
    const uint8_t *before; /* NULL for the first frame */
    uint8_t *after;
};

SHARED_CODE void diff_sample(const struct diff_op *op, uint32_t x, uint32_t y)
{
    const uint64_t at = (uint64_t)y * op->pixels.width + x;
    const uint8_t now = sample_in(&op->pixels, x, y);
    const uint8_t distance = op->before ? sample_distance(now, op->before[at]) : 0;

    op->after[at] = now;
    *sample_out(&op->pixels, x, y) = distance;
}

extern const struct cuda_code diff_cuda;

#endif

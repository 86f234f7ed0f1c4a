/* threshold: 255 above a level, and otherwise 0. */
#ifndef KERNELS_STEPS_IMAGE_THRESHOLD_H
#define KERNELS_STEPS_IMAGE_THRESHOLD_H

#include "kernels/backend/op.h"

struct threshold_op {
    struct pixel_op pixels;
    int32_t level;
};

SHARED_CODE void threshold_sample(const struct threshold_op *op, uint32_t x, uint32_t y)
{
    *sample_out(&op->pixels, x, y) = sample_in(&op->pixels, x, y) > op->level ? UINT8_MAX : 0;
}

extern const struct cuda_code threshold_cuda;

#endif

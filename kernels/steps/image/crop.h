/* crop: a rectangle of an image. Its op's input starts at the corner, and its width is in bytes. */
#ifndef KERNELS_STEPS_IMAGE_CROP_H
#define KERNELS_STEPS_IMAGE_CROP_H

#include "kernels/backend/op.h"

struct crop_op {
    struct pixel_op pixels;
};

SHARED_CODE void crop_sample(const struct crop_op *op, uint32_t x, uint32_t y)
{
    *sample_out(&op->pixels, x, y) = sample_in(&op->pixels, x, y);
}

extern const struct cuda_code crop_cuda;

#endif

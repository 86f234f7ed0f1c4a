/* crop: a rectangle of an image. Its op's input starts at the corner, and its width is in bytes. */
#ifndef KERNELS_STEPS_IMAGE_CROP_H
#define KERNELS_STEPS_IMAGE_CROP_H

#include "kernels/backend/op.h"

struct crop_op {
    struct pixel_op pixels;
};

struct option_value;
struct value;

/* The first byte of the rectangle that the step's options choose. */
uint8_t *crop_corner(const struct option_value *options, const struct value *in);

extern const struct cuda_code crop_cuda;

#endif

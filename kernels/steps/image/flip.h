/* flip: mirrors an image across, down, both ways or not at all. */
#ifndef KERNELS_STEPS_IMAGE_FLIP_H
#define KERNELS_STEPS_IMAGE_FLIP_H

#include "kernels/backend/op.h"

/* The index of the option's choice is made of these bits. */
#define FLIP_ACROSS 1U
#define FLIP_DOWN 2U

struct flip_op {
    struct pixel_op pixels;
    uint32_t channels;
    uint32_t axes;
};

SHARED_CODE void flip_pixel(const struct flip_op *op, uint32_t x, uint32_t y)
{
    const struct pixel_op *pixels = &op->pixels;
    const uint32_t from_x = op->axes & FLIP_ACROSS ? pixels->width - 1 - x : x;
    const uint32_t from_y = op->axes & FLIP_DOWN ? pixels->height - 1 - y : y;

    for (uint32_t channel = 0; channel < op->channels; channel++)
        *sample_out(pixels, x * op->channels + channel, y) =
            sample_in(pixels, from_x * op->channels + channel, from_y);
}

extern const struct cuda_code flip_cuda;

#endif

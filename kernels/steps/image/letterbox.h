/* letterbox: a linear resize that keeps the aspect, in the middle of a border. */
#ifndef KERNELS_STEPS_IMAGE_LETTERBOX_H
#define KERNELS_STEPS_IMAGE_LETTERBOX_H

#include "kernels/steps/image/resize.h"

enum letterbox_option {
    LETTERBOX_SIZE,
    LETTERBOX_PAD,
};

struct letterbox_op {
    struct pixel_op pixels;
    struct resize_op picture; /* whose output starts within the border */
    uint32_t left;
    uint32_t top;
    uint8_t pad;
};

SHARED_CODE void letterbox_pixel(const struct letterbox_op *op, uint32_t x, uint32_t y)
{
    const struct resize_op *picture = &op->picture;

    if (x - op->left < picture->pixels.width && y - op->top < picture->pixels.height)
        resize_pixel(picture, x - op->left, y - op->top);
    else
        for (uint32_t channel = 0; channel < picture->channels; channel++)
            *sample_out(&op->pixels, x * picture->channels + channel, y) = op->pad;
}

extern const struct cuda_code letterbox_cuda;

#endif

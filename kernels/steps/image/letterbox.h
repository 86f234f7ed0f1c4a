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

extern const struct cuda_code letterbox_cuda;

#endif

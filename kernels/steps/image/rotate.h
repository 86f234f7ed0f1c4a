/* rotate: turns an image clockwise by a number of right angles. */
#ifndef KERNELS_STEPS_IMAGE_ROTATE_H
#define KERNELS_STEPS_IMAGE_ROTATE_H

#include "kernels/steps/image/patch.h"

/* The height of a patch. */
#define ROTATE_ROWS(channels) ((channels) == 1 ? 128U : 64U)

struct rotate_op {
    struct pixel_op pixels;
    uint32_t channels;
    uint32_t turns; /* the index of the option's choice */
};

/* A pixel of the input. */
struct rotate_point {
    uint32_t x;
    uint32_t y;
};

/* Finds what the output's pixel (x, y) shows. */
SHARED_CODE struct rotate_point rotate_find(const struct pixel_op *op, uint32_t turns, uint32_t x,
                                            uint32_t y)
{
    const uint32_t across = turns == 1 || turns == 2 ? op->width - 1 - x : x;
    const uint32_t down = turns >= 2 ? op->height - 1 - y : y;
    const struct rotate_point point = {turns % 2 ? down : across, turns % 2 ? across : down};

    return point;
}

SHARED_CODE const uint8_t *rotate_address(const struct pixel_op *op, uint32_t channels,
                                          struct rotate_point point)
{
    return op->in + point.y * op->in_pitch + (uint64_t)point.x * channels;
}

extern const struct cuda_code rotate_cuda;

#endif

/* warp: an affine transform with linear blending, as in OpenCV's warpAffine. Its arithmetic is in
 * integers. A position in the input has 32 bits of fraction, and the top ones of those are a
 * weight. */
#ifndef KERNELS_STEPS_IMAGE_WARP_H
#define KERNELS_STEPS_IMAGE_WARP_H

#include "kernels/steps/image/patch.h"

#define WARP_PATCH_ROWS 32U
#define WARP_WEIGHT_BITS 11
#define WARP_WEIGHT_ONE (1 << WARP_WEIGHT_BITS)

enum warp_option {
    WARP_SIZE,
    WARP_MATRIX,
    WARP_PAD,
};

struct warp_position {
    int64_t x;
    int64_t y;
};

struct warp_op {
    struct pixel_op pixels;
    struct warp_position
        origin; /* that the output's first pixel shows, plus half a weight's unit */
    struct warp_position across; /* from one of the output's columns to the next */
    struct warp_position down;
    uint32_t in_width;
    uint32_t in_height;
    uint32_t channels;
    uint16_t pad;
    uint16_t lane_shift; /* On the GPU, 32 neighbouring threads cover 2 to this power columns. */
};

SHARED_CODE struct warp_position warp_move(struct warp_position from, struct warp_position step,
                                           uint32_t count)
{
    const struct warp_position to = {from.x + step.x * count, from.y + step.y * count};

    return to;
}

SHARED_CODE struct warp_position warp_find(const struct warp_op *op, uint32_t x, uint32_t y)
{
    return warp_move(warp_move(op->origin, op->across, x), op->down, y);
}

/* The first of the two pixels that a coordinate lies between, and the weight of the second. */
SHARED_CODE int32_t warp_whole(int64_t coordinate)
{
    return (int32_t)(coordinate >> 32);
}

SHARED_CODE int32_t warp_weight(int64_t coordinate)
{
    return (int32_t)((uint32_t)coordinate >> (32 - WARP_WEIGHT_BITS));
}

SHARED_CODE int32_t warp_mix(int32_t first, int32_t second, int32_t weight)
{
    return first * (WARP_WEIGHT_ONE - weight) + second * weight;
}

/* `upper` and `lower` have been mixed across. */
SHARED_CODE uint8_t warp_mix_down(int32_t upper, int32_t lower, int32_t weight)
{
    return (uint8_t)((warp_mix(upper, lower, weight) + (1 << (2 * WARP_WEIGHT_BITS - 1))) >>
                     2 * WARP_WEIGHT_BITS);
}

/* Whether the four pixels round the position are in the input, with `spare` columns after them. */
SHARED_CODE int warp_is_inside(const struct warp_op *op, struct warp_position at, uint32_t spare)
{
    const int32_t x = warp_whole(at.x);
    const int32_t y = warp_whole(at.y);

    return x >= 0 && y >= 0 && (uint32_t)x + 1 + spare < op->in_width &&
           (uint32_t)y + 1 < op->in_height;
}

/* The next two are for a position that is inside. */
SHARED_CODE const uint8_t *warp_address(const struct warp_op *op, uint32_t channels,
                                        struct warp_position at)
{
    const uint32_t column = (uint32_t)warp_whole(at.x) * channels;

    return op->pixels.in + (uint32_t)warp_whole(at.y) * op->pixels.in_pitch + column;
}

SHARED_CODE uint8_t warp_blend(const uint8_t *upper, uint64_t pitch, uint32_t channels,
                               struct warp_position at)
{
    const int32_t across = warp_weight(at.x);

    return warp_mix_down(warp_mix(upper[0], upper[channels], across),
                         warp_mix(upper[pitch], upper[pitch + channels], across),
                         warp_weight(at.y));
}

SHARED_CODE int32_t warp_read(const struct warp_op *op, uint32_t channels, uint32_t channel,
                              int32_t x, int32_t y)
{
    return (uint32_t)x < op->in_width && (uint32_t)y < op->in_height
               ? sample_in(&op->pixels, (uint32_t)x * channels + channel, (uint32_t)y)
               : op->pad;
}

/* Makes the pixel for any position. */
SHARED_CODE void warp_pixel(const struct warp_op *op, uint32_t channels, struct warp_position at,
                            uint8_t *out)
{
    const int32_t x = warp_whole(at.x);
    const int32_t y = warp_whole(at.y);
    const int32_t across = warp_weight(at.x);

    if ((uint32_t)(x + 1) > op->in_width || (uint32_t)(y + 1) > op->in_height) {
        patch_write_pixel(out, channels, op->pad * 0x010101U);
        return;
    }
    for (uint32_t c = 0; c < channels; c++)
        out[c] = warp_mix_down(warp_mix(warp_read(op, channels, c, x, y),
                                        warp_read(op, channels, c, x + 1, y), across),
                               warp_mix(warp_read(op, channels, c, x, y + 1),
                                        warp_read(op, channels, c, x + 1, y + 1), across),
                               warp_weight(at.y));
}

extern const struct cuda_code warp_cuda;

#endif

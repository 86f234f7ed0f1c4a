/* Copies one component of a decoded frame to where a job reads it: upright, and with 8 bits. */
#ifndef KERNELS_ENGINES_VIDEO_PLANE_COPY_H
#define KERNELS_ENGINES_VIDEO_PLANE_COPY_H

#include "kernels/backend/op.h"

struct plane_copy {
    const uint8_t *from;
    uint8_t *to;
    uint64_t from_pitch;
    uint32_t from_step; /* the bytes from one sample to the next */
    uint32_t to_step;
    uint32_t width; /* of the result */
    uint32_t height;
    /* To find a result's sample in the source, mirror its position, transpose it, and shift it. */
    bool mirrors_x;
    bool mirrors_y;
    bool transposes;
    uint8_t shift_x;
    uint8_t shift_y;
    uint8_t
        extra_bits; /* Unless this is 0, a sample has 16 bits, and is divided by 2 to this power. */
};

/* Whether each row is a copy of the source's bytes. */
static inline bool plane_copy_is_plain(const struct plane_copy *copy)
{
    return copy->from_step == 1 && copy->to_step == 1 && !copy->mirrors_x && !copy->mirrors_y &&
           !copy->transposes && !copy->shift_x && !copy->shift_y;
}

SHARED_CODE void plane_copy_sample(const struct plane_copy *copy, uint32_t x, uint32_t y)
{
    const uint32_t across = copy->mirrors_x ? copy->width - 1 - x : x;
    const uint32_t down = copy->mirrors_y ? copy->height - 1 - y : y;
    const uint8_t *from =
        copy->from + ((copy->transposes ? across : down) >> copy->shift_y) * copy->from_pitch +
        (uint64_t)((copy->transposes ? down : across) >> copy->shift_x) * copy->from_step;
    const uint32_t bits = copy->extra_bits;
    const uint32_t sample =
        bits ? (from[0] + 256U * from[1] + (1U << (bits - 1))) >> bits : from[0];

    copy->to[((uint64_t)y * copy->width + x) * copy->to_step] =
        (uint8_t)(sample < UINT8_MAX ? sample : UINT8_MAX);
}

#endif

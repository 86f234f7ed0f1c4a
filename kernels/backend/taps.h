/* Which input pixels a resize reads for each output pixel. The resize step and the upload of chosen
 * rows must agree on that exactly. */
#ifndef KERNELS_BACKEND_TAPS_H
#define KERNELS_BACKEND_TAPS_H

#include "kernels/backend/op.h"

#include <math.h>

#define RESIZE_WEIGHT_ONE 2048

enum resize_method {
    RESIZE_LINEAR,
    RESIZE_NEAREST,
    RESIZE_AREA,
    RESIZE_AREA_ENLARGING, /* `area` where either side grows */
};

struct resize_axis {
    double growth;   /* output length over input length */
    double stride;   /* 1 / growth, which is not always input over output to the last bit */
    uint32_t length; /* of the input */
};

/* The two input positions that make one output position, and their weights. */
struct resize_tap {
    uint32_t first;
    uint32_t second;
    int32_t first_weight;
    int32_t second_weight;
};

SHARED_CODE uint32_t resize_clamp(int32_t position, uint32_t length)
{
    return position < 0 ? 0 : (uint32_t)position < length ? (uint32_t)position : length - 1;
}

SHARED_CODE struct resize_tap resize_tap_at(const struct resize_axis *axis, uint32_t method,
                                            uint32_t at)
{
    struct resize_tap tap;
    int32_t position = 0;
    float fraction = 0;

    if (method == RESIZE_LINEAR) {
        const float centre = (float)((at + 0.5) * axis->stride - 0.5);

        position = (int32_t)floorf(centre);
        fraction = centre - (float)position;
    } else {
        position = (int32_t)(at * axis->stride);
        if (method == RESIZE_AREA_ENLARGING) {
            /* How far the output pixel reaches past the end of its input pixel. */
            const float past = (float)((at + 1) - (position + 1) * axis->growth);

            fraction = past > 0 ? past - floorf(past) : 0;
        }
    }
    tap.first = resize_clamp(position, axis->length);
    tap.second = resize_clamp(position + 1, axis->length);
    tap.first_weight = (int32_t)rintf((1 - fraction) * RESIZE_WEIGHT_ONE);
    tap.second_weight = (int32_t)rintf(fraction * RESIZE_WEIGHT_ONE);
    return tap;
}

#endif

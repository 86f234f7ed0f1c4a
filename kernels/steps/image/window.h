/* What blur, dilate and erode share: a square window, taken along one axis and then the other.
 * Nothing is rounded between the two, so their order makes no difference. */
#ifndef KERNELS_STEPS_IMAGE_WINDOW_H
#define KERNELS_STEPS_IMAGE_WINDOW_H

#include "kernels/backend/op.h"

#define WINDOW_SIDE_MAX 255U
#define WINDOW_WEIGHT_BITS 8U
/* A tile is low and wide, so that even with the largest window it is done in a fraction of a
 * millisecond. Its width is in samples. With a small window's border, it fills a block's threads.
 */
#define WINDOW_TILE_WIDTH 960U
#define WINDOW_TILE_ROWS 8U

enum window_option {
    WINDOW_SIDE,
    WINDOW_SIGMA,
};

enum window_operation {
    WINDOW_BLUR,
    WINDOW_DILATE,
    WINDOW_ERODE,
};

struct window_parameters {
    uint16_t operation;
    uint16_t side;
    uint16_t weights[WINDOW_SIDE_MAX / 2 + 1]; /* a blur's, from the edge to the middle */
};

struct window_op {
    struct pixel_op pixels; /* whose width is in samples */
    uint16_t channels;
    uint8_t has_threshold; /* If it is set, the results go through `threshold` with this level. */
    uint8_t level;
    struct window_parameters parameters;
};

/* The pixel that tap `tap` of pixel `at` reads. A blur's border is a mirror on the last pixel. The
 * others repeat that pixel, which is the same as leaving the border out. */
SHARED_CODE uint32_t window_source(const struct window_parameters *window, uint32_t at,
                                   uint32_t tap, uint32_t length)
{
    const int32_t last = (int32_t)length - 1;
    int32_t position = (int32_t)(at + tap) - window->side / 2;

    if (position >= 0 && position <= last)
        return (uint32_t)position;
    if (window->operation != WINDOW_BLUR || last == 0)
        return position < 0 ? 0 : (uint32_t)last;
    position = (position < 0 ? -position : position) % (2 * last);
    return (uint32_t)(position <= last ? position : 2 * last - position);
}

SHARED_CODE uint32_t window_weight(const struct window_parameters *window, uint32_t tap)
{
    return window->weights[2 * tap < window->side ? tap : window->side - 1 - tap];
}

SHARED_CODE uint32_t window_start(uint32_t operation)
{
    return operation == WINDOW_ERODE ? UINT8_MAX : 0;
}

SHARED_CODE uint32_t window_add(uint32_t operation, uint32_t total, uint32_t value, uint32_t weight)
{
    if (operation == WINDOW_BLUR)
        return total + value * weight;
    return (operation == WINDOW_DILATE ? value > total : value < total) ? value : total;
}

SHARED_CODE uint8_t window_finish(uint32_t operation, uint32_t total)
{
    return (uint8_t)(operation == WINDOW_BLUR
                         ? (total + (1U << (2 * WINDOW_WEIGHT_BITS - 1))) >> 2 * WINDOW_WEIGHT_BITS
                         : total);
}

extern const struct cuda_code window_cuda;

struct option_value;
struct shape;
struct value;

uint64_t window_work(const struct option_value *options, const struct shape *in,
                     const struct shape *out);

/* For a step's `describe`. A blur then fills in the weights. */
uint64_t window_describe(struct window_op *op, enum window_operation operation, double side,
                         const struct value *in, const struct value *out);
void window_run_on_cpu(const void *untyped);

/* What the step_kind of every step with a window_op has. */
#define WINDOW_OP_FIELDS                                                                           \
    .code = {sizeof(struct window_op), window_run_on_cpu, ON_CUDA(window_cuda)},                   \
    .speed = {0.2F, 90}, .in_place_bytes = IMAGE_IN_PLACE_BYTES

/* The whole of such a step's step_kind, if its functions have the usual names. */
#define WINDOW_STEP_FIELDS(name)                                                                   \
    .spec = &name##_spec, WINDOW_OP_FIELDS, .work = window_work, .shape = shape,                   \
    .describe = describe

#endif

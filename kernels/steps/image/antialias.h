/* A linear resize whose filter widens when it shrinks, by the rules of Pillow's BILINEAR. It
 * resizes across, rounds to 8 bits, and then resizes down. Each sum is of integers, so the order of
 * adding does not matter. kernels/pipeline/rewrite.c puts it in place of `resize=...:antialias`. */
#ifndef KERNELS_STEPS_IMAGE_ANTIALIAS_H
#define KERNELS_STEPS_IMAGE_ANTIALIAS_H

#include "kernels/backend/op.h"

/* An output pixel's weights add up to about 2^22, so a sum of samples fits 31 bits. */
#define ANTIALIAS_WEIGHT_BITS 22

/* A tile has at most this many output pixels each way. */
#define ANTIALIAS_TILE_SIDE 32U
/* In an output of at most this many pixels, several tiles can share the input rows of one pixel. */
#define ANTIALIAS_SHARED_PIXELS_MAX 64U

struct antialias_task {
    struct pixel_op pixels;
    uint32_t in_width;
    uint32_t in_height;
    uint32_t channels;
    uint32_t tile_columns; /* a power of two */
    uint32_t tile_rows;
    uint32_t tiles_a_pixel; /* If this is above 1, a tile is one column by one row. */
};

struct antialias_op {
    struct antialias_task task;
    /* These are set only if tiles share pixels. The GPU adds up their sums here. */
    uint64_t tiles_done;
    uint32_t totals[ANTIALIAS_SHARED_PIXELS_MAX][3];
};

/* The input pixels that make one output pixel, along one axis. Each of them is a tap. Lengths are
 * in units of 1 / (2 x output length) of an input pixel, which makes them all integers. */
struct antialias_window {
    uint32_t first;
    uint32_t count;
    int32_t offset; /* from the output pixel's centre to that of the first tap */
    int32_t step;   /* from tap to tap */
    int32_t reach; /* The filter is a triangle, which falls from this height to 0 at this offset. */
    double scale;  /* from such a height to a weight */
};

/* No window along the axis has more taps than this. */
SHARED_CODE uint32_t antialias_taps_max(uint32_t in, uint32_t out)
{
    const uint32_t taps = in > out ? (2 * in + out - 1) / out : 2;

    return taps < in ? taps : in;
}

/* The sum of `count` numbers that start at `first` and go up by `step`. */
SHARED_CODE int64_t antialias_series(int64_t first, int64_t step, int64_t count)
{
    return count * first + count * (count - 1) / 2 * step;
}

SHARED_CODE struct antialias_window antialias_window_at(uint32_t in, uint32_t out, uint32_t at)
{
    /* Input pixel i has its centre at i x step + out. */
    const int64_t step = 2 * (int64_t)out;
    const int64_t reach = 2 * (int64_t)(in > out ? in : out);
    const int64_t centre = (2 * (int64_t)at + 1) * in - out;
    const int64_t first = centre < reach ? 0 : (centre - reach) / step + 1;
    const int64_t past = (centre + reach + step - 1) / step;
    const int64_t count = (past < in ? past : in) - first;
    const int64_t offset = first * step - centre;
    const int64_t before = offset < 0 ? (step - 1 - offset) / step : 0;
    const int64_t rising = before < count ? before : count;
    const int64_t total = count * reach + antialias_series(offset, step, rising) -
                          antialias_series(offset + rising * step, step, count - rising);
    const struct antialias_window window = {
        (uint32_t)first, (uint32_t)count, (int32_t)offset,
        (int32_t)step,   (int32_t)reach,  (double)(1 << ANTIALIAS_WEIGHT_BITS) / (double)total};

    return window;
}

/* `tap` is below the window's count. */
SHARED_CODE uint32_t antialias_weight(const struct antialias_window *window, uint32_t tap)
{
    const int32_t offset = window->offset + (int32_t)tap * window->step;

    return (uint32_t)((window->reach - (offset < 0 ? -offset : offset)) * window->scale + 0.5);
}

SHARED_CODE uint8_t antialias_round(uint32_t sum)
{
    const uint32_t sample = (sum + (1U << (ANTIALIAS_WEIGHT_BITS - 1))) >> ANTIALIAS_WEIGHT_BITS;

    return (uint8_t)(sample < UINT8_MAX ? sample : UINT8_MAX);
}

extern const struct cuda_code antialias_cuda;

#endif

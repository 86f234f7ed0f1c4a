/* A resize whose filter widens when it shrinks, by the rules of Pillow's BILINEAR and BICUBIC. It
 * resizes across, rounds to 8 bits, and then resizes down. Each sum is of integers, so the order of
 * adding does not matter. This is the variant of resize that `:antialias` chooses. */
#ifndef KERNELS_STEPS_IMAGE_ANTIALIAS_H
#define KERNELS_STEPS_IMAGE_ANTIALIAS_H

#include "kernels/backend/op.h"

#include <math.h>

/* An output pixel's weights add up to about 2^22, so a sum of samples fits 31 bits and a sign.
 * Weights and sums are unsigned, and wrap round where they stand for negative numbers. */
#define ANTIALIAS_WEIGHT_BITS 22

/* A tile has at most this many output pixels each way. */
#define ANTIALIAS_TILE_SIDE 32U
/* In an output of at most this many pixels, several tiles can share the input rows of one pixel. */
#define ANTIALIAS_SHARED_PIXELS_MAX 64U

enum antialias_filter {
    FILTER_LINEAR,
    FILTER_CUBIC,
    FILTER_NEAREST, /* This one never widens. It picks the pixel under the output's centre. */
};

struct antialias_task {
    struct pixel_op pixels;
    uint32_t in_width;
    uint32_t in_height;
    uint16_t channels;
    uint16_t filter;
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
    int32_t reach;  /* The filter first falls to 0 at this offset. A cubic goes twice as far. */
    uint32_t filter;
    double scale; /* from the filter's height to a weight */
};

/* No window along the axis has more taps than this. */
SHARED_CODE uint32_t antialias_taps_max(uint32_t filter, uint32_t in, uint32_t out)
{
    const uint32_t least = filter == FILTER_CUBIC ? 4 : filter == FILTER_LINEAR ? 2 : 1;
    const uint32_t taps =
        in > out && filter != FILTER_NEAREST ? (least * in + out - 1) / out : least;

    return taps < in ? taps : in;
}

/* The sum of `count` numbers that start at `first` and go up by `step`. */
SHARED_CODE int64_t antialias_series(int64_t first, int64_t step, int64_t count)
{
    return count * first + count * (count - 1) / 2 * step;
}

/* The number of the window's taps whose offsets are below `offset`. */
SHARED_CODE int32_t antialias_taps_before(const struct antialias_window *window, int32_t offset)
{
    const int32_t taps =
        offset > window->offset ? (offset - window->offset + window->step - 1) / window->step : 0;

    return taps < (int32_t)window->count ? taps : (int32_t)window->count;
}

/* The triangle is as high as its reach. */
SHARED_CODE double antialias_linear_total(const struct antialias_window *window)
{
    const int64_t count = window->count;
    const int64_t step = window->step;
    const int64_t rising = antialias_taps_before(window, 0);

    return (double)(count * window->reach + antialias_series(window->offset, step, rising) -
                    antialias_series(window->offset + rising * step, step, count - rising));
}

/* Keys's cubic with a = -0.5, at `x` from its middle. It is scaled by 2 x reach^3. */
SHARED_CODE double antialias_cubic(double x, double reach)
{
    return x < reach ? (3 * x - 5 * reach) * x * x + 2 * reach * reach * reach
                     : (reach - x) * (2 * reach - x) * (2 * reach - x);
}

/* A window may have a million taps, so this does not loop over them. The filter is four cubics. The
 * mean of one over evenly spaced taps is its value at their middle, plus half of its second
 * derivative there times the variance of their offsets. */
SHARED_CODE double antialias_cubic_total(const struct antialias_window *window)
{
    const double reach = window->reach;
    const double step = window->step;
    double total = 0;

    for (int32_t piece = -2, first = 0; piece < 2; piece++) {
        const int32_t end = antialias_taps_before(window, (piece + 1) * window->reach);
        const double count = end - first;
        const double x = fabs(window->offset + (first + end - 1) * (step / 2));
        const double bend = piece == -1 || piece == 0 ? 9 * x - 5 * reach : 5 * reach - 3 * x;

        total +=
            count * (antialias_cubic(x, reach) + bend * step * step * (count * count - 1) / 12);
        first = end;
    }
    return total;
}

SHARED_CODE struct antialias_window antialias_window_at(uint32_t filter, uint32_t in, uint32_t out,
                                                        uint32_t at)
{
    /* Input pixel i has its centre at i x step + out. */
    const int64_t step = 2 * (int64_t)out;
    const int64_t reach = 2 * (int64_t)(in > out ? in : out);
    const int64_t centre = (2 * (int64_t)at + 1) * in - out;
    const int64_t before = filter == FILTER_NEAREST ? out
                           : filter == FILTER_CUBIC ? 2 * reach
                                                    : reach;
    const int64_t first = centre < before ? 0 : (centre - before) / step + 1;
    const int64_t past = filter == FILTER_NEAREST ? first + 1 : (centre + before + step - 1) / step;
    struct antialias_window window = {(uint32_t)first,
                                      (uint32_t)((past < in ? past : in) - first),
                                      (int32_t)(first * step - centre),
                                      (int32_t)step,
                                      (int32_t)reach,
                                      filter,
                                      0};

    /* A lone tap gets the whole weight from the triangle too. */
    window.scale =
        (double)(1 << ANTIALIAS_WEIGHT_BITS) /
        (filter == FILTER_CUBIC ? antialias_cubic_total(&window) : antialias_linear_total(&window));
    return window;
}

/* `tap` is below the window's count. */
SHARED_CODE uint32_t antialias_weight(const struct antialias_window *window, uint32_t tap)
{
    const int32_t offset = window->offset + (int32_t)tap * window->step;
    const int32_t distance = offset < 0 ? -offset : offset;

    if (window->filter != FILTER_CUBIC)
        return (uint32_t)((window->reach - distance) * window->scale + 0.5);

    const double weight = antialias_cubic(distance, window->reach) * window->scale;
    return (uint32_t)(int32_t)(weight + (weight < 0 ? -0.5 : 0.5));
}

SHARED_CODE uint8_t antialias_round(uint32_t sum)
{
    const int32_t sample =
        (int32_t)(sum + (1U << (ANTIALIAS_WEIGHT_BITS - 1))) >> ANTIALIAS_WEIGHT_BITS;

    return (uint8_t)(sample < 0 ? 0 : sample < UINT8_MAX ? sample : UINT8_MAX);
}

struct shape;
struct value;

/* These are for a step that has this op. The first counts the taps of both passes. */
uint64_t antialias_work(enum antialias_filter filter, const struct shape *in,
                        const struct shape *out);
uint64_t antialias_describe(struct antialias_op *op, enum antialias_filter filter,
                            const struct value *in, const struct value *out);
void antialias_run_on_cpu(const void *untyped);

extern const struct cuda_code antialias_cuda;

#endif

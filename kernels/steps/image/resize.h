/* resize, by OpenCV's rules for 8-bit images. docs/steps.md states them. */
#ifndef KERNELS_STEPS_IMAGE_RESIZE_H
#define KERNELS_STEPS_IMAGE_RESIZE_H

#include "kernels/backend/taps.h"

#include <stdbool.h>

enum resize_option {
    RESIZE_SIZE,
    RESIZE_METHOD,
    RESIZE_ANTIALIAS,
};

/* As a method, `antialias` is short for `linear:antialias`. These are places among the choices. */
#define RESIZE_CHOICE_ANTIALIAS 3U
#define RESIZE_CHOICE_CUBIC 4U

/* The size of a tile of the output, for every method but RESIZE_AREA. */
#define RESIZE_TILE_SAMPLES 128U
#define RESIZE_TILE_ROWS 32U
/* For that method, a tile reads at most this many samples of each input row. */
#define AREA_TILE_SAMPLES 1024U
#define AREA_TILE_ROWS 8U

/* The lengths of an input pixel and of an output pixel, as the least whole numbers. */
struct area_lengths {
    uint32_t in;
    uint32_t out;
};

struct resize_op {
    struct pixel_op pixels;
    struct resize_axis across;
    struct resize_axis down;
    uint16_t method;
    uint16_t tile_a_pixel; /* for an area so large that a whole block should sum it */
    uint16_t channels;
    /* These three are for a smaller area. */
    uint16_t tile_columns;
    struct area_lengths widths;
    struct area_lengths heights;
};

SHARED_CODE uint64_t resize_count_tiles(const struct pixel_op *pixels, uint32_t channels)
{
    return count_tiles((uint64_t)pixels->width * channels, RESIZE_TILE_SAMPLES) *
           count_tiles(pixels->bottom - pixels->top, RESIZE_TILE_ROWS);
}

struct value;
uint64_t resize_describe(struct resize_op *op, unsigned method, const struct value *in,
                         const struct value *out);

/* The 22 bits of weight are shifted out in three steps, at the same points as in OpenCV. */
SHARED_CODE int32_t resize_mix_across(const struct resize_tap *column, int32_t left, int32_t right)
{
    return (left * column->first_weight + right * column->second_weight) >> 4;
}

SHARED_CODE uint8_t resize_mix_down(const struct resize_tap *row, int32_t top, int32_t bottom)
{
    return (uint8_t)(((row->first_weight * top >> 16) + (row->second_weight * bottom >> 16) + 2) >>
                     2);
}

/* Every method but RESIZE_AREA. */
SHARED_CODE void resize_blend(const struct resize_op *op, const struct resize_tap *column,
                              const struct resize_tap *row, uint8_t *out)
{
    const uint8_t *upper = op->pixels.in + row->first * op->pixels.in_pitch;
    const uint8_t *lower = op->pixels.in + row->second * op->pixels.in_pitch;

    for (uint32_t channel = 0; channel < op->channels; channel++) {
        const uint32_t left = column->first * op->channels + channel;
        const uint32_t right = column->second * op->channels + channel;

        if (op->method == RESIZE_NEAREST) {
            out[channel] = upper[left];
            continue;
        }
        out[channel] = resize_mix_down(row, resize_mix_across(column, upper[left], upper[right]),
                                       resize_mix_across(column, lower[left], lower[right]));
    }
}

/* The overlap of input pixel `at`, `unit` long, with the stretch from `start` to `end`. */
SHARED_CODE uint64_t resize_overlap(uint64_t at, uint64_t unit, uint64_t start, uint64_t end)
{
    const uint64_t low = at * unit;
    const uint64_t high = low + unit;

    return (high < end ? high : end) - (low > start ? low : start);
}

/* Which of an area's input pixels one thread sums: every `step`th from `first`, each way. */
struct resize_share {
    uint32_t first_row;
    uint32_t row_step;
    uint32_t first_column;
    uint32_t column_step;
};

/* With lengths in units of 1 / (input x output), every overlap is an integer. So the sum is exact,
 * and the same however it is shared out. */
SHARED_CODE uint64_t resize_area_sum(const struct resize_op *op, uint64_t x, uint64_t y,
                                     uint32_t channel, const struct resize_share *share)
{
    const uint64_t unit_x = op->pixels.width;
    const uint64_t unit_y = op->pixels.height;
    const uint64_t left = x * op->across.length;
    const uint64_t right = left + op->across.length;
    const uint64_t top = y * op->down.length;
    const uint64_t bottom = top + op->down.length;
    const uint64_t first_column = left / unit_x + share->first_column;
    uint64_t sum = 0;

    for (uint64_t row = top / unit_y + share->first_row; row * unit_y < bottom;
         row += share->row_step) {
        const uint8_t *in = op->pixels.in + row * op->pixels.in_pitch + channel;
        uint64_t row_sum = 0;

        for (uint64_t column = first_column; column * unit_x < right; column += share->column_step)
            row_sum += in[column * op->channels] * resize_overlap(column, unit_x, left, right);
        sum += row_sum * resize_overlap(row, unit_y, top, bottom);
    }
    return sum;
}

/* A mean's tie goes to the even number, but up where the size is halved, as in OpenCV. */
SHARED_CODE int resize_halves(const struct resize_op *op)
{
    return op->across.length == 2 * op->pixels.width && op->down.length == 2 * op->pixels.height;
}

SHARED_CODE uint8_t resize_area_mean(const struct resize_op *op, uint64_t sum)
{
    const uint64_t area = (uint64_t)op->across.length * op->down.length;
    // NOLINTNEXTLINE(clang-analyzer-core.*): no side is 0
    const uint64_t mean = (2 * sum + area) / (2 * area);
    const int is_tie = mean * 2 * area == 2 * sum + area;

    return (uint8_t)(mean - (is_tie && !resize_halves(op) ? mean % 2 : 0));
}

SHARED_CODE uint8_t *resize_output(const struct resize_op *op, uint32_t x, uint32_t y)
{
    return op->pixels.out + y * op->pixels.out_pitch + (uint64_t)x * op->channels;
}

SHARED_CODE void resize_pixel(const struct resize_op *op, uint32_t x, uint32_t y)
{
    if (op->method == RESIZE_AREA) {
        const struct resize_share all = {0, 1, 0, 1};

        for (uint32_t channel = 0; channel < op->channels; channel++)
            resize_output(op, x, y)[channel] =
                resize_area_mean(op, resize_area_sum(op, x, y, channel, &all));
        return;
    }
    const struct resize_tap column = resize_tap_at(&op->across, op->method, x);
    const struct resize_tap row = resize_tap_at(&op->down, op->method, y);

    resize_blend(op, &column, &row, resize_output(op, x, y));
}

extern const struct cuda_code resize_cuda;

#endif

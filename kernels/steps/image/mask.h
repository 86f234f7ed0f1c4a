/* mask: zeroes a polygon, or all but it.
 *
 * A pixel is in the polygon if it is on the line that is drawn for an edge, or if an odd number of
 * edges cross its row to its left. Both backends find that for a part of 64 pixels at a time. */
#ifndef KERNELS_STEPS_IMAGE_MASK_H
#define KERNELS_STEPS_IMAGE_MASK_H

#include "kernels/backend/op.h"

#define MASK_EDGES_MAX 64U
#define MASK_PART_PIXELS 64U
#define MASK_FRACTION_BITS 16

enum mask_option {
    MASK_POLYGON,
    MASK_KEEP,
};

struct mask_edge {
    /* It crosses the rows from `top` to before `bottom`, at x + y * slope in fixed point. */
    int64_t x;
    int64_t slope;
    int32_t top;
    int32_t bottom;
    /* Its line is clipped to the picture, and starts at its left end. */
    int32_t line_x;
    int32_t line_y;
    int32_t line_across; /* It is -1 if no part of the line is in the picture. */
    int32_t line_down;
};

struct mask_task {
    struct pixel_op pixels;
    uint64_t inversion; /* Every bit is set if the polygon is what is kept. */
    uint32_t channels;
    uint32_t edge_count;
};

struct mask_op {
    struct mask_task task;
    struct mask_edge edges[MASK_EDGES_MAX]; /* Only the first `edge_count` are set. */
};

/* Gives a bit for each pixel of a part, from that column of the part on. */
SHARED_CODE uint64_t mask_bits_from(int64_t column)
{
    return column <= 0 ? UINT64_MAX : column < MASK_PART_PIXELS ? UINT64_MAX << column : 0;
}

/* This is Bresenham's line, in which a tie stays nearer to the left end. */
SHARED_CODE uint64_t mask_line_bits(const struct mask_edge *edge, int64_t x, int64_t y)
{
    const int64_t across = edge->line_across;
    const int64_t down = edge->line_down < 0 ? -edge->line_down : edge->line_down;
    const int64_t row = edge->line_down < 0 ? edge->line_y - y : y - edge->line_y;
    const int64_t start = edge->line_x - x;

    if (across < 0 || row < 0 || row > down || start >= MASK_PART_PIXELS || start + across < 0)
        return 0;
    if (down > across) {
        const int64_t column = start + (2 * across * row + down - 1) / (2 * down);

        return mask_bits_from(column) ^ mask_bits_from(column + 1);
    }

    const int64_t first = row > 0 ? (2 * row - 1) * across / (2 * down) + 1 : 0;
    const int64_t last = row < down ? (2 * row + 1) * across / (2 * down) : across;
    return mask_bits_from(start + first) ^ mask_bits_from(start + last + 1);
}

/* Gives a bit for each pixel to zero, in the part that starts at (x, y). */
SHARED_CODE uint64_t mask_part_bits(const struct mask_task *task, const struct mask_edge *edges,
                                    int64_t x, int64_t y)
{
    uint64_t inside = 0;
    uint64_t border = 0;

    for (const struct mask_edge *edge = edges; edge < edges + task->edge_count; edge++) {
        border |= mask_line_bits(edge, x, y);
        if (y < edge->top || y >= edge->bottom)
            continue;

        const int64_t crossing = edge->x + y * edge->slope;
        const int64_t column = (crossing >> MASK_FRACTION_BITS) - x;

        inside ^= mask_bits_from(column + 1);
        if (crossing % (1 << MASK_FRACTION_BITS) == 0)
            border |= mask_bits_from(column) ^ mask_bits_from(column + 1);
    }
    return (inside | border) ^ task->inversion;
}

SHARED_CODE uint32_t mask_part_samples(const struct mask_task *task, uint32_t x)
{
    const uint32_t left = task->pixels.width - x;

    return (left < MASK_PART_PIXELS ? left : MASK_PART_PIXELS) * task->channels;
}

/* Makes sample `index` of the part that starts at (x, y). */
SHARED_CODE void mask_sample(const struct mask_task *task, uint64_t bits, uint32_t x, uint32_t y,
                             uint32_t index)
{
    const uint32_t pixel = task->channels == 1 ? index : index / 3;
    const uint32_t at = x * task->channels + index;

    *sample_out(&task->pixels, at, y) = bits >> pixel & 1 ? 0 : sample_in(&task->pixels, at, y);
}

extern const struct cuda_code mask_cuda;

#endif

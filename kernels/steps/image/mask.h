/* mask: zeroes a polygon, or all but it.
 *
 * A pixel is in the polygon if it is on the line that is drawn for an edge, or if an odd number of
 * edges cross its row to its left. Both backends first find where each edge cuts a row. From those
 * cuts they make a bit for each pixel, for a part of 64 pixels at a time. */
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

/* The columns at which an edge meets one row. Each lies between 0 and the picture's width. */
struct mask_cut {
    /* The edge has crossed the row to the left of every pixel from `past` on. If it crosses exactly
     * on a pixel, `on` is that one. Otherwise it equals `past`. */
    uint32_t on;
    uint32_t past;
    /* The edge's line covers the pixels from `first` to before `end`. */
    uint32_t first;
    uint32_t end;
};

/* Each field has a bit for each pixel of a part, and starts as 0. */
struct mask_part {
    uint64_t inside;
    uint64_t border;
};

/* This is Bresenham's line, in which a tie stays nearer to the left end. */
SHARED_CODE void mask_find_line(const struct mask_edge *edge, int64_t y, struct mask_cut *cut)
{
    const int64_t across = edge->line_across;
    const int64_t down = edge->line_down < 0 ? -edge->line_down : edge->line_down;
    const int64_t row = edge->line_down < 0 ? edge->line_y - y : y - edge->line_y;
    int64_t first = 0;
    int64_t last = across;

    if (across < 0 || row < 0 || row > down)
        return;
    if (down > across) {
        first = last = (2 * across * row + down - 1) / (2 * down);
    } else {
        if (row > 0)
            first = (2 * row - 1) * across / (2 * down) + 1;
        if (row < down)
            last = (2 * row + 1) * across / (2 * down);
    }
    cut->first = (uint32_t)(edge->line_x + first);
    cut->end = (uint32_t)(edge->line_x + last + 1);
}

SHARED_CODE uint32_t mask_clamp(int64_t column, uint32_t width)
{
    return column < 0 ? 0 : column < width ? (uint32_t)column : width;
}

SHARED_CODE struct mask_cut mask_find_cut(const struct mask_edge *edge, int64_t y, uint32_t width)
{
    struct mask_cut cut = {width, width, 0, 0};

    mask_find_line(edge, y, &cut);
    if (y >= edge->top && y < edge->bottom) {
        const int64_t crossing = edge->x + y * edge->slope;
        const int64_t column = crossing >> MASK_FRACTION_BITS;

        cut.past = mask_clamp(column + 1, width);
        cut.on = crossing % (1 << MASK_FRACTION_BITS) ? cut.past : mask_clamp(column, width);
    }
    return cut;
}

SHARED_CODE int mask_cut_is_empty(const struct mask_cut *cut, uint32_t width)
{
    return cut->on == width && cut->first == cut->end;
}

/* Gives a bit for each pixel from `column` on, in the part that starts at x. */
SHARED_CODE uint64_t mask_bits_from(uint32_t column, uint32_t x)
{
    const uint32_t before = column > x ? column - x : 0;

    return before < MASK_PART_PIXELS ? UINT64_MAX << before : 0;
}

SHARED_CODE void mask_apply_cut(const struct mask_cut *cut, uint32_t x, struct mask_part *part)
{
    const uint64_t past = mask_bits_from(cut->past, x);

    part->inside ^= past;
    part->border |= mask_bits_from(cut->on, x) ^ past;
    part->border |= mask_bits_from(cut->first, x) ^ mask_bits_from(cut->end, x);
}

/* Gives a bit for each pixel to zero, once all of the row's cuts are applied. */
SHARED_CODE uint64_t mask_part_bits(const struct mask_task *task, const struct mask_part *part)
{
    return (part->inside | part->border) ^ task->inversion;
}

extern const struct cuda_code mask_cuda;

#endif

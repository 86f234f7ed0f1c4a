/* A patch is a tile that is a rectangle of an op's output. It suits steps that gather their pixels
 * from places that lie near each other in both directions. patch.cuh has the GPU's part.
 *
 * Such steps hold a pixel in a word, with its first channel in the lowest byte. */
#ifndef KERNELS_STEPS_IMAGE_PATCH_H
#define KERNELS_STEPS_IMAGE_PATCH_H

#include "kernels/backend/op.h"

#define PATCH_COLUMNS 128U

struct patch {
    uint32_t left;
    uint32_t top;
    uint32_t columns;
    uint32_t rows;
};

/* In these two, `rows` is the height of a whole patch. */
SHARED_CODE uint64_t patch_count(const struct pixel_op *op, uint32_t rows)
{
    return count_tiles(op->width, PATCH_COLUMNS) * count_tiles(op->bottom - op->top, rows);
}

SHARED_CODE struct patch patch_at(const struct pixel_op *op, uint32_t rows, uint32_t index)
{
    const uint32_t across = (op->width + PATCH_COLUMNS - 1) / PATCH_COLUMNS;
    const uint32_t left = index % across * PATCH_COLUMNS;
    const uint32_t top = op->top + index / across * rows;
    const struct patch patch = {left, top,
                                op->width - left < PATCH_COLUMNS ? op->width - left : PATCH_COLUMNS,
                                op->bottom - top < rows ? op->bottom - top : rows};

    return patch;
}

SHARED_CODE uint32_t patch_read_pixel(const uint8_t *at, uint32_t channels)
{
    return channels == 1 ? at[0] : (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16;
}

SHARED_CODE void patch_write_pixel(uint8_t *at, uint32_t channels, uint32_t pixel)
{
    for (uint32_t channel = 0; channel < channels; channel++)
        at[channel] = (uint8_t)(pixel >> 8 * channel);
}

#endif

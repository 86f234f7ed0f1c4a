#include "kernels/engines/image/upright.h"

#include <string.h>

/* A quarter turn reads down columns. A tile this wide and high stays in the cache meanwhile. */
#define TILE_SIDE 64

static void copy_pixels(uint8_t *to, const uint8_t *from, int64_t step, int64_t count,
                        int64_t channels)
{
    if (step == channels)
        memcpy(to, from, (size_t)(count * channels));
    else if (channels == 1)
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * step];
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + 3 * i, from + i * step, 3);
}

void turn_upright(uint8_t *upright, const uint8_t *stored, const struct image_header *header)
{
    int64_t width = header->width;
    int64_t height = header->height;
    int64_t channels = header->channels;
    unsigned orientation = header->orientation;
    bool swaps_sides = orientation >= 5;
    /* These are the distances in `stored` of a move right and a move down in `upright`. */
    int64_t right = swaps_sides ? height * channels : channels;
    int64_t down = swaps_sides ? channels : width * channels;
    int64_t tile_width = swaps_sides ? TILE_SIDE : width;

    if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
        stored += (width - 1) * right;
        right = -right;
    }
    if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
        stored += (height - 1) * down;
        down = -down;
    }
    for (int64_t top = 0; top < height; top += TILE_SIDE)
        for (int64_t x = 0; x < width; x += tile_width)
            for (int64_t y = top; y < top + TILE_SIDE && y < height; y++)
                copy_pixels(upright + (y * width + x) * channels, stored + y * down + x * right,
                            right, width - x < tile_width ? width - x : tile_width, channels);
}

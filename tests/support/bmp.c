#include "tests/support/bmp.h"

#include "proto/bounds.h"

#include <string.h>

static uint64_t row_bytes(uint32_t width)
{
    return round_up(3 * (uint64_t)width, 4);
}

uint64_t bmp_bytes(uint32_t width, uint32_t height)
{
    return BMP_HEADER_BYTES + row_bytes(width) * height;
}

void bmp_write_header(uint8_t *file, uint32_t width, uint32_t height)
{
    const uint32_t one_plane_of_24_bits = 1 | 24U << 16;
    const uint32_t words[(BMP_HEADER_BYTES - 2) / 4] = {(uint32_t)bmp_bytes(width, height),
                                                        0,
                                                        BMP_HEADER_BYTES,
                                                        40,
                                                        width,
                                                        height,
                                                        one_plane_of_24_bits};

    file[0] = 'B';
    file[1] = 'M';
    for (unsigned i = 0; i < sizeof words; i++)
        file[2 + i] = (uint8_t)(words[i / 4] >> 8 * (i % 4));
}

uint64_t bmp_write(uint8_t *file, const uint8_t *pixels, uint32_t width, uint32_t height)
{
    memset(file, 0, bmp_bytes(width, height));
    bmp_write_header(file, width, height);
    /* The bottom row comes first, and so does blue. */
    for (uint64_t y = 0; y < height; y++)
        for (uint64_t x = 0; x < 3 * (uint64_t)width; x++)
            file[BMP_HEADER_BYTES + (height - 1 - y) * row_bytes(width) + x] =
                pixels[3 * y * width + x / 3 * 3 + 2 - x % 3];
    return bmp_bytes(width, height);
}

/* Turns the samples that libtiff has decompressed into gray or RGB pixels. */
#ifndef KERNELS_ENGINES_IMAGE_TIFF_SAMPLES_H
#define KERNELS_ENGINES_IMAGE_TIFF_SAMPLES_H

#include <stdbool.h>
#include <stdint.h>

enum tiff_colours {
    COLOURS_GRAY,
    COLOURS_INVERTED_GRAY,
    COLOURS_PALETTE,
    COLOURS_RGB,
    COLOURS_CMYK,
};

struct tiff_samples {
    enum tiff_colours colours;
    uint16_t bits;         /* 1, 2, 4, 8 or 16 */
    uint16_t count;        /* in a pixel, with those that are dropped */
    bool is_planar;        /* Each of a pixel's samples is in a plane of its own. */
    bool is_premultiplied; /* The sample after the colours is an alpha that has darkened them. */
    uint64_t plane_bytes;  /* the distance between planes */
    uint8_t palette[256][3];
};

/* `row` is in the first plane. */
void tiff_convert_row(uint8_t *to, const uint8_t *row, uint32_t width,
                      const struct tiff_samples *samples);

#endif

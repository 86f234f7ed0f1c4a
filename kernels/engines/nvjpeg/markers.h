/* Copies a JPEG file for nvJPEG, and checks all that its markers can show. nvJPEG decodes most
 * damaged files without complaint, and differs from libjpeg on unusual ones, so it is given only
 * files of the most common form. */
#ifndef KERNELS_ENGINES_NVJPEG_MARKERS_H
#define KERNELS_ENGINES_NVJPEG_MARKERS_H

#include "proto/image_header.h"

enum jpeg_marker {
    SOF0 = 0xC0,
    SOF1 = 0xC1,
    DHT = 0xC4,
    RST0 = 0xD0,
    SOI = 0xD8,
    EOI = 0xD9,
    SOS = 0xDA,
    DQT = 0xDB,
    DRI = 0xDD,
    APP0 = 0xE0,
    APP15 = 0xEF,
    COM = 0xFE,
};

/* A segment starts with its marker and its length. */
#define SEGMENT_START 4U

/* The sides of the picture as the file stores it. */
static inline uint32_t stored_width(const struct image_header *header)
{
    return header->orientation > 4 ? header->height : header->width;
}

static inline uint32_t stored_height(const struct image_header *header)
{
    return header->orientation > 4 ? header->width : header->height;
}

/* A file in the engine's own memory. */
struct jpeg_copy {
    uint8_t *bytes;
    uint64_t size;
    unsigned across; /* the blocks of luma for each block of chroma */
    unsigned down;
    bool
        suits_padding; /* It has no restart markers, and its tables begin like the standard ones. */
};

/* An MCU is one block of each chroma plane, with its blocks of luma. */
static inline uint64_t count_mcus(const struct image_header *header, unsigned across, unsigned down)
{
    return (uint64_t)((stored_width(header) - 1) / (8 * across) + 1) *
           ((stored_height(header) - 1) / (8 * down) + 1);
}

/* Copies the file's first picture, without its metadata, to `copy->bytes`, which has room for the
 * whole file. Another process may change the file meanwhile. Returns NULL if the copy has the
 * header's picture, or else why the file is not for nvJPEG. */
const char *jpeg_copy_checked(struct jpeg_copy *copy, const uint8_t *file, uint64_t size,
                              const struct image_header *header);

#endif

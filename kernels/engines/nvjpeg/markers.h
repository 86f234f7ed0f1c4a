/* Copies a JPEG file for nvJPEG, and checks all that its markers can show. nvJPEG decodes most
 * damaged files without complaint, and differs from libjpeg on unusual ones, so it is given only
 * files of the most common form. */
#ifndef KERNELS_ENGINES_NVJPEG_MARKERS_H
#define KERNELS_ENGINES_NVJPEG_MARKERS_H

#include "proto/image_header.h"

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
};

/* Copies the file's first picture, without its metadata, to `copy->bytes`, which has room for the
 * whole file. Another process may change the file meanwhile. Returns NULL if the copy has the
 * header's picture, or else why the file is not for nvJPEG. */
const char *jpeg_copy_checked(struct jpeg_copy *copy, const uint8_t *file, uint64_t size,
                              const struct image_header *header);

/* A copy's blank has the same layout, and every sample of its picture is BLANK_LEVEL. It is
 * larger than the copy, by at most BLANK_HEADER_BYTES. */
#define BLANK_LEVEL 128
#define BLANK_HEADER_BYTES 256U

/* Writes the blank to `blank->bytes`. */
void jpeg_write_blank(struct jpeg_copy *blank, const struct jpeg_copy *copy,
                      const struct image_header *header);

#endif

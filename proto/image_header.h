/* Reads the header of an image file, to learn what picture `decode` will make of it. The daemon
 * plans a job by it, and the library sizes outputs by it, so neither needs a decoder for that. */
#ifndef PROTO_IMAGE_HEADER_H
#define PROTO_IMAGE_HEADER_H

#include "proto/format.h"

/* The names are part of the settings. */
#define IMAGE_FORMAT_TABLE(X)                                                                      \
    X(JPEG, "jpeg")                                                                                \
    X(PNG, "png")                                                                                  \
    X(WEBP, "webp")                                                                                \
    X(BMP, "bmp")                                                                                  \
    X(TIFF, "tiff")                                                                                \
    X(GIF, "gif")

enum image_format {
#define X(symbol, name) IMAGE_##symbol,
    IMAGE_FORMAT_TABLE(X)
#undef X
    IMAGE_FORMATS
};

extern const char *const image_format_names[IMAGE_FORMATS + 1]; /* It ends with NULL. */
extern const char *const image_format_titles[IMAGE_FORMATS];    /* for messages, such as "WebP" */

/* This many bytes are enough to tell the formats apart. */
#define IMAGE_SIGNATURE_BYTES 18U

struct image_header {
    uint32_t width; /* The sides are those of the upright picture, from 1 to DIMENSION_MAX. */
    uint32_t height;
    uint8_t format;
    uint8_t channels;    /* of the decoded picture: 1 for gray, or 3 for RGB */
    uint8_t orientation; /* as in EXIF, from 1 to 8; from 5 on, the stored sides are swapped */
    /* It is a JPEG file with 8-bit samples and sequential Huffman coding, in gray or YCbCr. */
    bool is_plain_jpeg;
};

/* Returns the format that a file's first bytes show, or IMAGE_FORMATS. */
enum image_format image_format_of(const uint8_t *file, uint64_t size);

/* Fails with STATUS_BAD_DATA and the cause, STATUS_UNSUPPORTED for a variant that decode does not
 * read, or STATUS_LIMIT for a side that is too long. It allocates nothing and does a bounded amount
 * of work, whatever the file holds. Another process may change the bytes meanwhile. */
enum status image_header_read(struct image_header *header, const uint8_t *file, uint64_t size,
                              struct error *error);

static inline struct shape image_header_shape(const struct image_header *header)
{
    return shape_make(header->channels == 1 ? FORMAT_GRAY : FORMAT_RGB, header->width,
                      header->height, header->channels);
}

#endif

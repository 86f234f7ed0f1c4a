/* Learns from a TIFF file's tags how its pixels are stored, or why they cannot be read. */
#ifndef KERNELS_ENGINES_IMAGE_TIFF_TAGS_H
#define KERNELS_ENGINES_IMAGE_TIFF_TAGS_H

#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/tiff_samples.h"
#include "kernels/engines/image/tiff_source.h"

#include <zlib.h>

/* The last is in zlib, which libtiff brings with it. */
#define TIFF_CALLS(X)                                                                              \
    X(TIFFSetErrorHandler)                                                                         \
    X(TIFFSetWarningHandler)                                                                       \
    X(TIFFOpenOptionsAlloc)                                                                        \
    X(TIFFOpenOptionsFree)                                                                         \
    X(TIFFOpenOptionsSetMaxSingleMemAlloc)                                                         \
    X(TIFFOpenOptionsSetErrorHandlerExtR)                                                          \
    X(TIFFOpenOptionsSetWarningHandlerExtR)                                                        \
    X(TIFFClientOpenExt)                                                                           \
    X(TIFFClose)                                                                                   \
    X(TIFFGetFieldDefaulted)                                                                       \
    X(TIFFSetField)                                                                                \
    X(TIFFIsCODECConfigured)                                                                       \
    X(TIFFIsTiled)                                                                                 \
    X(TIFFNumberOfStrips)                                                                          \
    X(TIFFNumberOfTiles)                                                                           \
    X(TIFFGetStrileOffset)                                                                         \
    X(TIFFGetStrileByteCount)                                                                      \
    X(TIFFComputeStrip)                                                                            \
    X(TIFFComputeTile)                                                                             \
    X(TIFFReadEncodedStrip)                                                                        \
    X(TIFFReadEncodedTile)                                                                         \
    X(TIFFReadRGBAImageOriented) X(uncompress)

extern struct tiff_library {
    TIFF_CALLS(LIBRARY_POINTER)
} tiff_lib;

/* A block is a strip or a tile. */
struct tiff_reader {
    TIFF *tiff;
    const struct decoding *decoding;
    struct tiff_source source;
    struct tiff_samples samples;
    bool is_ycbcr;
    bool is_tiled;
    uint32_t block_width;
    uint32_t block_height;
};

/* These two return `absent` for a tag that is missing and has no default. */
static inline uint16_t short_tag(const struct tiff_reader *reader, uint32_t tag, uint16_t absent)
{
    uint16_t value;

    return tiff_lib.TIFFGetFieldDefaulted(reader->tiff, tag, &value) ? value : absent;
}

static inline uint32_t long_tag(const struct tiff_reader *reader, uint32_t tag, uint32_t absent)
{
    uint32_t value;

    return tiff_lib.TIFFGetFieldDefaulted(reader->tiff, tag, &value) ? value : absent;
}

/* Takes a reader whose file is open, and fills in the rest. */
enum status tiff_read_tags(struct tiff_reader *reader);

#endif

/* The first page of a TIFF file, through libtiff. The library's own conversion to RGB multiplies
 * colours by alpha, so it is used only for YCbCr, which has none. */
#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/tiff_samples.h"
#include "kernels/engines/image/tiff_source.h"

#include <stdlib.h>

/* A tile may be larger than its picture, up to this area or twice the picture's. */
#define TILE_PIXELS_MAX ((uint64_t)2048 * 2048)

/* The library may allocate this much at once, beyond the sizes of the file and of its pixels. */
#define SPARE_BYTES ((uint64_t)64 << 20)

#define CALLS(X)                                                                                   \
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
    X(TIFFReadRGBAImageOriented)
DECLARE_LIBRARY(CALLS);

/* A block is a strip or a tile. */
struct reader {
    TIFF *tiff;
    const struct decoding *decoding;
    struct tiff_source source;
    struct tiff_samples samples;
    bool is_ycbcr;
    bool is_tiled;
    uint32_t block_width;
    uint32_t block_height;
};

#define refuse(reader, kind, ...)                                                                  \
    failure((reader)->decoding->error, STATUS_BAD_DATA,                                            \
            "decode does not read TIFF with " kind "; convert it to PNG", __VA_ARGS__)

/* These two return `absent` for a tag that is missing and has no default. */
static uint16_t short_tag(const struct reader *reader, uint32_t tag, uint16_t absent)
{
    uint16_t value;

    return lib.TIFFGetFieldDefaulted(reader->tiff, tag, &value) ? value : absent;
}

static uint32_t long_tag(const struct reader *reader, uint32_t tag, uint32_t absent)
{
    uint32_t value;

    return lib.TIFFGetFieldDefaulted(reader->tiff, tag, &value) ? value : absent;
}

/* The library has more decoders, which are rarely needed, and some of which end the process. */
static enum status check_compression(const struct reader *reader)
{
    static const uint16_t known[] = {
        COMPRESSION_NONE,    COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,     COMPRESSION_CCITTFAX4,
        COMPRESSION_LZW,     COMPRESSION_JPEG,     COMPRESSION_ADOBE_DEFLATE, COMPRESSION_PACKBITS,
        COMPRESSION_DEFLATE, COMPRESSION_LZMA,     COMPRESSION_ZSTD,          COMPRESSION_WEBP,
    };
    uint16_t compression = short_tag(reader, TIFFTAG_COMPRESSION, COMPRESSION_NONE);

    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (compression == known[i] && lib.TIFFIsCODECConfigured(compression))
            return STATUS_OK;
    return refuse(reader, "compression %u%s", compression,
                  compression == COMPRESSION_OJPEG ? " (old-style JPEG)" : "");
}

static enum status read_palette(struct reader *reader)
{
    uint16_t *levels[3];
    unsigned shift = 0;

    if (reader->samples.bits > 8)
        return refuse(reader, "a palette of %u bits", reader->samples.bits);
    if (!lib.TIFFGetFieldDefaulted(reader->tiff, TIFFTAG_COLORMAP, levels, levels + 1, levels + 2))
        return image_damaged(reader->decoding->error, "TIFF", "it has no palette");
    /* The levels should have 16 bits, but some programs write 8. */
    for (unsigned i = 0; i < 3U << reader->samples.bits; i++)
        if (levels[i % 3][i / 3] > 255)
            shift = 8;
    for (unsigned i = 0; i < 3U << reader->samples.bits; i++)
        reader->samples.palette[i / 3][i % 3] = (uint8_t)(levels[i % 3][i / 3] >> shift);
    return STATUS_OK;
}

static enum status read_colours(struct reader *reader)
{
    struct tiff_samples *samples = &reader->samples;
    uint16_t photometric = short_tag(reader, TIFFTAG_PHOTOMETRIC, UINT16_MAX);

    switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
        samples->colours = COLOURS_INVERTED_GRAY;
        return STATUS_OK;
    case PHOTOMETRIC_MINISBLACK:
        samples->colours = COLOURS_GRAY;
        return STATUS_OK;
    case PHOTOMETRIC_PALETTE:
        samples->colours = COLOURS_PALETTE;
        return read_palette(reader);
    case PHOTOMETRIC_YCBCR:
        /* The JPEG decoder converts by itself, if it is asked to. */
        reader->is_ycbcr =
            short_tag(reader, TIFFTAG_COMPRESSION, 0) != COMPRESSION_JPEG || samples->is_planar ||
            !lib.TIFFSetField(reader->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        /* fall through */
    case PHOTOMETRIC_RGB:
        samples->colours = COLOURS_RGB;
        return STATUS_OK;
    case PHOTOMETRIC_SEPARATED:
        samples->colours = COLOURS_CMYK;
        if (short_tag(reader, TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK || samples->bits < 8)
            return refuse(reader, "%s", "inks other than CMYK of 8 or 16 bits");
        return STATUS_OK;
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
    case PHOTOMETRIC_ITULAB:
        return refuse(reader, "%s", "Lab colours");
    case UINT16_MAX:
        return image_damaged(reader->decoding->error, "TIFF", "it does not name its colour space");
    default:
        return refuse(reader, "colour space %u", photometric);
    }
}

static enum status read_samples(struct reader *reader)
{
    struct tiff_samples *samples = &reader->samples;
    uint16_t format = short_tag(reader, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    uint16_t extra_count;
    uint16_t *extras;

    samples->bits = short_tag(reader, TIFFTAG_BITSPERSAMPLE, 1);
    samples->count = short_tag(reader, TIFFTAG_SAMPLESPERPIXEL, 1);
    samples->is_planar =
        samples->count > 1 && short_tag(reader, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return refuse(reader, "%s samples",
                      format == SAMPLEFORMAT_INT ? "signed" : "floating-point");
    if (!samples->bits || 16 % samples->bits)
        return refuse(reader, "%u-bit samples", samples->bits);
    if (read_colours(reader))
        return error_status(reader->decoding->error);

    unsigned needed = samples->colours == COLOURS_CMYK  ? 4
                      : samples->colours == COLOURS_RGB ? 3
                                                        : 1;

    /* One more is alpha. Further ones are bands that a gray or RGB picture would lose. */
    if (samples->count < needed || samples->count > needed + 1)
        return refuse(reader, "%u samples a pixel, where its colours need %u", samples->count,
                      needed);
    samples->is_premultiplied =
        samples->count > needed &&
        lib.TIFFGetFieldDefaulted(reader->tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) &&
        extra_count && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    return decoding_check_shape(reader->decoding, long_tag(reader, TIFFTAG_IMAGEWIDTH, 0),
                                long_tag(reader, TIFFTAG_IMAGELENGTH, 0),
                                samples->colours <= COLOURS_INVERTED_GRAY ? 1 : 3);
}

static enum status read_layout(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    uint32_t strip_rows = long_tag(reader, TIFFTAG_ROWSPERSTRIP, UINT32_MAX);

    reader->is_tiled = lib.TIFFIsTiled(reader->tiff);
    reader->block_width =
        reader->is_tiled ? long_tag(reader, TIFFTAG_TILEWIDTH, 0) : decoding->width;
    reader->block_height = strip_rows < decoding->height ? strip_rows : decoding->height;
    if (reader->is_tiled)
        reader->block_height = long_tag(reader, TIFFTAG_TILELENGTH, 0);

    uint64_t area = (uint64_t)reader->block_width * reader->block_height;
    /* A thin picture needs tiles of at least 16 rows and columns. */
    uint64_t picture_area = ((uint64_t)decoding->width + 15) * (decoding->height + 15);
    uint32_t count =
        (reader->is_tiled ? lib.TIFFNumberOfTiles : lib.TIFFNumberOfStrips)(reader->tiff);

    if (!area || (area > TILE_PIXELS_MAX && area > 2 * picture_area))
        return image_damaged(decoding->error, "TIFF", "its tiles of %ux%u do not suit its size",
                             reader->block_width, reader->block_height);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t at = lib.TIFFGetStrileOffset(reader->tiff, i);
        uint64_t size = lib.TIFFGetStrileByteCount(reader->tiff, i);

        if (!at || !size)
            return image_damaged(decoding->error, "TIFF", "part of its picture has no data");
        if (image_part(decoding->file, at, size).size < size)
            return image_cut_short(decoding->error, "TIFF");
    }
    return STATUS_OK;
}

static enum status read_block(struct reader *reader, uint8_t *block, uint64_t pitch, uint32_t x,
                              uint32_t y)
{
    const struct decoding *decoding = reader->decoding;
    TIFF *tiff = reader->tiff;
    uint32_t columns = decoding->width - x;
    uint32_t rows = decoding->height - y;

    columns = columns < reader->block_width ? columns : reader->block_width;
    rows = rows < reader->block_height ? rows : reader->block_height;

    tmsize_t size = (tmsize_t)(pitch * (reader->is_tiled ? reader->block_height : rows));

    for (uint16_t plane = 0; plane < (reader->samples.is_planar ? reader->samples.count : 1);
         plane++) {
        uint8_t *to = block + plane * reader->samples.plane_bytes;
        tmsize_t got =
            reader->is_tiled
                ? lib.TIFFReadEncodedTile(tiff, lib.TIFFComputeTile(tiff, x, y, 0, plane), to, size)
                : lib.TIFFReadEncodedStrip(tiff, lib.TIFFComputeStrip(tiff, y, plane), to, size);

        if (got != size || *reader->source.complaint)
            return tiff_source_explain(&reader->source, decoding->error);
    }
    for (uint32_t row = 0; row < rows; row++)
        tiff_convert_row(decoding_row(decoding, y + row) + (size_t)x * decoding->channels,
                         block + row * pitch, columns, &reader->samples);
    return decoding_check_stop(decoding);
}

static enum status read_blocks(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    struct tiff_samples *samples = &reader->samples;
    unsigned planes = samples->is_planar ? samples->count : 1;
    uint64_t pitch =
        ((uint64_t)reader->block_width * samples->count / planes * samples->bits + 7) / 8;

    samples->plane_bytes = pitch * reader->block_height;

    uint8_t *block = calloc(planes, samples->plane_bytes);
    enum status status = block ? STATUS_OK : failure_memory(decoding->error);

    for (uint32_t y = 0; !status && y < decoding->height; y += reader->block_height)
        for (uint32_t x = 0; !status && x < decoding->width; x += reader->block_width)
            status = read_block(reader, block, pitch, x, y);
    free(block);
    return status;
}

static enum status read_ycbcr(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    size_t count = (size_t)decoding->width * decoding->height;
    uint32_t *pixels = calloc(count, sizeof *pixels);

    if (!pixels)
        return failure_memory(decoding->error);

    /* With the file's own orientation as the target, the library turns nothing. */
    bool is_read =
        lib.TIFFReadRGBAImageOriented(reader->tiff, decoding->width, decoding->height, pixels,
                                      short_tag(reader, TIFFTAG_ORIENTATION, 1), 1) &&
        !*reader->source.complaint;

    for (size_t i = 0; is_read && i < count; i++)
        for (unsigned channel = 0; channel < 3; channel++)
            decoding->pixels[3 * i + channel] = (uint8_t)(pixels[i] >> 8 * channel);
    free(pixels);
    return is_read ? STATUS_OK : tiff_source_explain(&reader->source, decoding->error);
}

static enum status read_picture(struct reader *reader)
{
    /* The library goes on without a tag whose values are past the end of the file. */
    if (reader->source.is_cut_short)
        return image_cut_short(reader->decoding->error, "TIFF");
    if (check_compression(reader) || read_samples(reader) || read_layout(reader))
        return error_status(reader->decoding->error);
    *reader->source.complaint = '\0';
    reader->source.is_in_pixels = true;
    return reader->is_ycbcr ? read_ycbcr(reader) : read_blocks(reader);
}

static enum status decode(const struct decoding *decoding)
{
    struct reader reader = {.decoding = decoding, .source.file = decoding->file};
    uint64_t allowed_bytes =
        SPARE_BYTES + decoding->file.size + (uint64_t)decoding->width * decoding->height * 8;
    TIFFOpenOptions *options = lib.TIFFOpenOptionsAlloc();

    if (!options)
        return failure_memory(decoding->error);
    lib.TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)allowed_bytes);
    lib.TIFFOpenOptionsSetErrorHandlerExtR(options, tiff_source_error, &reader.source);
    lib.TIFFOpenOptionsSetWarningHandlerExtR(options, tiff_source_warning, &reader.source);
    reader.tiff = lib.TIFFClientOpenExt("TIFF", "rm", &reader.source, tiff_source_read,
                                        tiff_source_write, tiff_source_seek, tiff_source_close,
                                        tiff_source_size, NULL, NULL, options);
    lib.TIFFOpenOptionsFree(options);
    if (!reader.tiff)
        return tiff_source_explain(&reader.source, decoding->error);

    enum status status = read_picture(&reader);

    lib.TIFFClose(reader.tiff);
    return status;
}

/* A few messages belong to no file, and go to these handlers, which print. */
static void prepare(void)
{
    lib.TIFFSetErrorHandler(NULL);
    lib.TIFFSetWarningHandler(NULL);
}

const struct codec tiff_codec = {
    .library = "libtiff.so.6",
    .package = "libtiff6",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .prepare = prepare,
    .decode = decode,
};

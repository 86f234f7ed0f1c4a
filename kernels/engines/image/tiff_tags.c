#include "kernels/engines/image/tiff_tags.h"

/* A tile may be larger than its picture, up to this area or twice the picture's. */
#define TILE_PIXELS_MAX ((uint64_t)2048 * 2048)

/* All tiles together may have four times the picture's area, and this much more. */
#define TILED_MARGIN_PIXELS (16 * TILE_PIXELS_MAX)

#define refuse(reader, kind, ...)                                                                  \
    image_not_read((reader)->decoding->error, "TIFF with " kind "; convert it to PNG", __VA_ARGS__)

struct tiff_library tiff_lib;

/* The library has more decoders, which are rarely needed, and some of which end the process. */
static enum status check_compression(const struct tiff_reader *reader)
{
    static const uint16_t known[] = {
        COMPRESSION_NONE,    COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,     COMPRESSION_CCITTFAX4,
        COMPRESSION_LZW,     COMPRESSION_JPEG,     COMPRESSION_ADOBE_DEFLATE, COMPRESSION_PACKBITS,
        COMPRESSION_DEFLATE, COMPRESSION_LZMA,     COMPRESSION_ZSTD,          COMPRESSION_WEBP,
    };
    uint16_t compression = short_tag(reader, TIFFTAG_COMPRESSION, COMPRESSION_NONE);

    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (compression == known[i] && tiff_lib.TIFFIsCODECConfigured(compression))
            return STATUS_OK;
    return refuse(reader, "compression %u%s", compression,
                  compression == COMPRESSION_OJPEG ? " (old-style JPEG)" : "");
}

static enum status read_palette(struct tiff_reader *reader)
{
    uint16_t *levels[3];
    unsigned shift = 0;

    if (reader->samples.bits > 8)
        return refuse(reader, "a palette of %u bits", reader->samples.bits);
    if (!tiff_lib.TIFFGetFieldDefaulted(reader->tiff, TIFFTAG_COLORMAP, levels, levels + 1,
                                        levels + 2))
        return image_damaged(reader->decoding->error, "TIFF", "it has no palette");
    /* The levels should have 16 bits, but some programs write 8. */
    for (unsigned i = 0; i < 3U << reader->samples.bits; i++)
        if (levels[i % 3][i / 3] > 255)
            shift = 8;
    for (unsigned i = 0; i < 3U << reader->samples.bits; i++)
        reader->samples.palette[i / 3][i % 3] = (uint8_t)(levels[i % 3][i / 3] >> shift);
    return STATUS_OK;
}

static enum status read_colours(struct tiff_reader *reader)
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
            !tiff_lib.TIFFSetField(reader->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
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

static enum status read_samples(struct tiff_reader *reader)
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
        tiff_lib.TIFFGetFieldDefaulted(reader->tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) &&
        extra_count && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    return decoding_check_shape(reader->decoding, long_tag(reader, TIFFTAG_IMAGEWIDTH, 0),
                                long_tag(reader, TIFFTAG_IMAGELENGTH, 0),
                                samples->colours <= COLOURS_INVERTED_GRAY ? 1 : 3);
}

static enum status read_layout(struct tiff_reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    uint32_t strip_rows = long_tag(reader, TIFFTAG_ROWSPERSTRIP, UINT32_MAX);

    reader->is_tiled = tiff_lib.TIFFIsTiled(reader->tiff);
    reader->block_width =
        reader->is_tiled ? long_tag(reader, TIFFTAG_TILEWIDTH, 0) : decoding->width;
    reader->block_height = strip_rows < decoding->height ? strip_rows : decoding->height;
    if (reader->is_tiled)
        reader->block_height = long_tag(reader, TIFFTAG_TILELENGTH, 0);

    uint64_t area = (uint64_t)reader->block_width * reader->block_height;
    /* A thin picture needs tiles of at least 16 rows and columns. */
    uint64_t picture_area = ((uint64_t)decoding->width + 15) * (decoding->height + 15);
    uint32_t count =
        (reader->is_tiled ? tiff_lib.TIFFNumberOfTiles : tiff_lib.TIFFNumberOfStrips)(reader->tiff);

    uint64_t planes = reader->samples.is_planar ? reader->samples.count : 1;
    uint64_t total_bytes = 0;

    if (!area || (area > TILE_PIXELS_MAX && area > 2 * picture_area) ||
        count / planes * area > 4 * picture_area + TILED_MARGIN_PIXELS)
        return image_damaged(decoding->error, "TIFF", "its tiles of %ux%u do not suit its size",
                             reader->block_width, reader->block_height);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t at = tiff_lib.TIFFGetStrileOffset(reader->tiff, i);
        uint64_t size = tiff_lib.TIFFGetStrileByteCount(reader->tiff, i);

        if (!at || !size)
            return image_damaged(decoding->error, "TIFF", "part of its picture has no data");
        if (image_part(decoding->file, at, size).size < size)
            return image_cut_short(decoding->error, "TIFF");
        /* Equal blocks may share their data, but that must not multiply the work without end. */
        total_bytes += size;
        if (total_bytes > decoding->file.size + 16 * picture_area)
            return image_damaged(decoding->error, "TIFF", "its strips or tiles overlap");
    }
    return STATUS_OK;
}

enum status tiff_read_tags(struct tiff_reader *reader)
{
    /* The library goes on without a tag whose values are past the end of the file. */
    if (reader->source.is_cut_short)
        return image_cut_short(reader->decoding->error, "TIFF");
    if (check_compression(reader) || read_samples(reader) || read_layout(reader))
        return error_status(reader->decoding->error);
    return STATUS_OK;
}

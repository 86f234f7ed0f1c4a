/* The first page of a TIFF file, through libtiff. The library's own conversion to RGB multiplies
 * colours by alpha, so it is used only for YCbCr, which has none. */
#include "kernels/engines/image/tiff_tags.h"

#include <stdlib.h>

/* The library may allocate this much at once, beyond the sizes of the file and of its pixels. */
#define SPARE_BYTES ((uint64_t)64 << 20)

#define TIFF_CALL(name) {#name, &tiff_lib.name},
static const struct library_call calls[] = {TIFF_CALLS(TIFF_CALL)};

/* Deflated data ends with a checksum, but the library stops as soon as it has enough pixels. So
 * zlib reads the block first, into `room`. */
static enum status check_deflated(const struct tiff_reader *reader, uint32_t index, uint8_t *room)
{
    uint16_t compression = short_tag(reader, TIFFTAG_COMPRESSION, COMPRESSION_NONE);

    if ((compression != COMPRESSION_ADOBE_DEFLATE && compression != COMPRESSION_DEFLATE) ||
        short_tag(reader, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB)
        return STATUS_OK;

    struct image_bytes data =
        image_part(reader->decoding->file, tiff_lib.TIFFGetStrileOffset(reader->tiff, index),
                   tiff_lib.TIFFGetStrileByteCount(reader->tiff, index));
    uLongf size = reader->samples.plane_bytes;
    int code = tiff_lib.uncompress(room, &size, data.start, data.size);
    /* Some programs pad a strip that has more rows than the picture. */
    bool may_be_longer =
        !reader->is_tiled && long_tag(reader, TIFFTAG_ROWSPERSTRIP, 0) > reader->block_height;

    if (code == Z_MEM_ERROR)
        return failure_memory(reader->decoding->error);
    if (code != Z_OK && !(code == Z_BUF_ERROR && may_be_longer))
        return image_damaged(reader->decoding->error, "TIFF", "its compressed data is not valid");
    return STATUS_OK;
}

static enum status read_block(struct tiff_reader *reader, uint8_t *block, uint64_t pitch,
                              uint32_t x, uint32_t y)
{
    const struct decoding *decoding = reader->decoding;
    TIFF *tiff = reader->tiff;
    uint32_t columns = decoding->width - x;
    uint32_t rows = decoding->height - y;

    columns = columns < reader->block_width ? columns : reader->block_width;
    rows = rows < reader->block_height ? rows : reader->block_height;

    tmsize_t size = (tmsize_t)(pitch * (reader->is_tiled ? reader->block_height : rows));
    uint16_t planes = reader->samples.is_planar ? reader->samples.count : 1;

    for (uint16_t plane = 0; plane < planes; plane++) {
        uint8_t *to = block + plane * reader->samples.plane_bytes;
        uint32_t index = reader->is_tiled ? tiff_lib.TIFFComputeTile(tiff, x, y, 0, plane)
                                          : tiff_lib.TIFFComputeStrip(tiff, y, plane);

        if (check_deflated(reader, index, to))
            return error_status(decoding->error);

        tmsize_t got = (reader->is_tiled ? tiff_lib.TIFFReadEncodedTile
                                         : tiff_lib.TIFFReadEncodedStrip)(tiff, index, to, size);

        if (got != size || *reader->source.complaint)
            return tiff_source_explain(&reader->source, decoding->error);
    }
    for (uint32_t row = 0; row < rows; row++)
        tiff_convert_row(decoding_row(decoding, y + row) + (size_t)x * decoding->channels,
                         block + row * pitch, columns, &reader->samples);
    return decoding_check_stop(decoding);
}

static enum status read_blocks(struct tiff_reader *reader)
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

static enum status read_ycbcr(struct tiff_reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    size_t count = (size_t)decoding->width * decoding->height;
    uint32_t *pixels = calloc(count, sizeof *pixels);

    if (!pixels)
        return failure_memory(decoding->error);

    /* With the file's own orientation as the target, the library turns nothing. */
    bool is_read =
        tiff_lib.TIFFReadRGBAImageOriented(reader->tiff, decoding->width, decoding->height, pixels,
                                           short_tag(reader, TIFFTAG_ORIENTATION, 1), 1) &&
        !*reader->source.complaint;

    for (size_t i = 0; is_read && i < count; i++)
        for (unsigned channel = 0; channel < 3; channel++)
            decoding->pixels[3 * i + channel] = (uint8_t)(pixels[i] >> 8 * channel);
    free(pixels);
    return is_read ? STATUS_OK : tiff_source_explain(&reader->source, decoding->error);
}

static enum status read_picture(struct tiff_reader *reader)
{
    if (tiff_read_tags(reader))
        return error_status(reader->decoding->error);
    *reader->source.complaint = '\0';
    reader->source.is_in_pixels = true;
    return reader->is_ycbcr ? read_ycbcr(reader) : read_blocks(reader);
}

static enum status decode(const struct decoding *decoding)
{
    struct tiff_reader reader = {.decoding = decoding, .source.file = decoding->file};
    uint64_t allowed_bytes =
        SPARE_BYTES + decoding->file.size + (uint64_t)decoding->width * decoding->height * 8;
    TIFFOpenOptions *options = tiff_lib.TIFFOpenOptionsAlloc();

    if (!options)
        return failure_memory(decoding->error);
    tiff_lib.TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)allowed_bytes);
    tiff_lib.TIFFOpenOptionsSetErrorHandlerExtR(options, tiff_source_error, &reader.source);
    tiff_lib.TIFFOpenOptionsSetWarningHandlerExtR(options, tiff_source_warning, &reader.source);
    reader.tiff = tiff_lib.TIFFClientOpenExt("TIFF", "rm", &reader.source, tiff_source_read,
                                             tiff_source_write, tiff_source_seek, tiff_source_close,
                                             tiff_source_size, NULL, NULL, options);
    tiff_lib.TIFFOpenOptionsFree(options);
    if (!reader.tiff)
        return tiff_source_explain(&reader.source, decoding->error);

    enum status status = read_picture(&reader);

    tiff_lib.TIFFClose(reader.tiff);
    return status;
}

/* A few messages belong to no file, and go to these handlers, which print. */
static void prepare(void)
{
    tiff_lib.TIFFSetErrorHandler(NULL);
    tiff_lib.TIFFSetWarningHandler(NULL);
}

const struct codec tiff_codec = {
    .library = "libtiff.so.6",
    .package = "libtiff6",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .prepare = prepare,
    .decode = decode,
};

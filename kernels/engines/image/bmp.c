/* BMP, through stb_image. That library does not notice a file that is cut short, and misreads short
 * palettes and some older headers. So it gets bands of rows, each behind a header of one form. */
#include "kernels/engines/image/codec.h"

#include <stb/stb_image.h>
#include <stdlib.h>

#define BAND_BYTES ((uint64_t)64 << 10)

/* Offsets in a file with a header of version 4. */
enum field {
    FIELD_ROWS_AT = 10,
    FIELD_HEADER_BYTES = 14,
    FIELD_WIDTH = 18,
    FIELD_HEIGHT = 22,
    FIELD_PLANES = 26,
    FIELD_BITS = 28,
    FIELD_COMPRESSION = 30,
    FIELD_COLOURS = 46,
    FIELD_MASKS = 54,
    FIELD_PALETTE = 122,
};

enum compression {
    COMPRESSION_NONE = 0,
    COMPRESSION_MASKS = 3,
};

#define CALLS(X) X(stbi_load_from_memory) X(stbi_image_free)
DECLARE_LIBRARY(CALLS);

struct bitmap {
    uint8_t head[FIELD_PALETTE + 256 * 4];
    uint64_t head_bytes;
    uint64_t rows_at;
    uint64_t pitch;
    bool is_top_down;
};

static uint64_t get(struct image_bytes file, uint64_t at, unsigned size)
{
    uint8_t field[4];

    return image_copy(field, file, at, size) ? little_endian(field, size) : 0;
}

static void put(uint8_t *head, unsigned at, uint64_t value)
{
    for (unsigned i = 0; i < 4; i++)
        head[at + i] = (uint8_t)(value >> 8 * i);
}

static enum status copy_masks(struct bitmap *bitmap, const struct decoding *decoding, uint64_t bits)
{
    for (unsigned at = FIELD_MASKS; at < FIELD_MASKS + 12; at += 4) {
        uint64_t mask = get(decoding->file, at, 4);
        uint64_t ones = mask ? mask >> __builtin_ctzll(mask) : 0;

        if (!ones || ones & (ones + 1) || mask >> bits || (bits != 16 && bits != 32))
            return image_damaged(decoding->error, "BMP", "its colour masks are not valid");
        if (ones > 255)
            return image_not_read(decoding->error,
                                  "BMP with over 8 bits a colour; convert it to PNG");
        put(bitmap->head, at, mask);
    }
    return STATUS_OK;
}

static void copy_palette(struct bitmap *bitmap, const struct decoding *decoding, uint64_t bits,
                         uint64_t header_bytes)
{
    uint64_t at = FIELD_HEADER_BYTES + header_bytes;
    unsigned entry_bytes = header_bytes == 12 ? 3 : 4;
    uint64_t count = header_bytes == 12 ? 0 : get(decoding->file, FIELD_COLOURS, 4);

    if (!count || count > 256)
        count = 1U << bits;
    /* Some programs leave the palette out of the offset, and some write a shorter palette. */
    if (bitmap->rows_at == at)
        bitmap->rows_at += count * entry_bytes;
    for (unsigned i = 0; i < count && at + entry_bytes <= bitmap->rows_at; i++, at += entry_bytes)
        put(bitmap->head, FIELD_PALETTE + 4 * i, get(decoding->file, at, 3));
    bitmap->head_bytes = sizeof bitmap->head;
}

static enum status describe(struct bitmap *bitmap, const struct decoding *decoding)
{
    struct image_bytes file = decoding->file;
    uint64_t header_bytes = get(file, FIELD_HEADER_BYTES, 4);
    bool is_old = header_bytes == 12;
    uint64_t bits = get(file, is_old ? 24 : FIELD_BITS, 2);
    uint64_t compression = is_old ? COMPRESSION_NONE : get(file, FIELD_COMPRESSION, 4);

    if (compression != COMPRESSION_NONE && compression != COMPRESSION_MASKS)
        return image_not_read(decoding->error, "%s BMP; convert it to PNG",
                              compression < COMPRESSION_MASKS ? "run-length coded" : "compressed");
    if (bits != 1 && bits != 4 && bits != 8 && bits != 16 && bits != 24 && bits != 32)
        return image_not_read(decoding->error, "BMP with %u bits a pixel; convert it to PNG",
                              (unsigned)bits);
    bitmap->head_bytes = FIELD_PALETTE;
    bitmap->rows_at = get(file, FIELD_ROWS_AT, 4);
    bitmap->pitch = (decoding->width * bits + 31) / 32 * 4;
    bitmap->is_top_down = !is_old && get(file, FIELD_HEIGHT, 4) >> 31;
    if (bitmap->rows_at < FIELD_HEADER_BYTES + header_bytes)
        return image_damaged(decoding->error, "BMP", "its pixels start inside its header");
    if (bits <= 8)
        copy_palette(bitmap, decoding, bits, header_bytes);
    /* The last row needs no padding. */
    if (bitmap->rows_at + (decoding->height - 1) * bitmap->pitch +
            (decoding->width * bits + 7) / 8 >
        file.size)
        return image_cut_short(decoding->error, "BMP");
    put(bitmap->head, 0, 'B' | 'M' << 8);
    put(bitmap->head, FIELD_ROWS_AT, bitmap->head_bytes);
    put(bitmap->head, FIELD_HEADER_BYTES, FIELD_PALETTE - FIELD_HEADER_BYTES);
    put(bitmap->head, FIELD_WIDTH, decoding->width);
    put(bitmap->head, FIELD_PLANES, 1 | bits << 16);
    put(bitmap->head, FIELD_COMPRESSION, compression);
    return compression == COMPRESSION_MASKS ? copy_masks(bitmap, decoding, bits) : STATUS_OK;
}

/* `first` counts the rows in the order of the file. */
static enum status read_band(const struct bitmap *bitmap, const struct decoding *decoding,
                             uint8_t *band, uint64_t first, uint64_t count)
{
    struct image_bytes rows =
        image_part(decoding->file, bitmap->rows_at + first * bitmap->pitch, count * bitmap->pitch);
    int width;
    int height;

    memcpy(band, bitmap->head, bitmap->head_bytes);
    if (!image_copy(band + bitmap->head_bytes, rows, 0, rows.size))
        return image_cut_short(decoding->error, "BMP");
    /* With a negative height, the library keeps the rows in their order. */
    put(band, FIELD_HEIGHT, -count);

    uint8_t *pixels = lib.stbi_load_from_memory(band, (int)(bitmap->head_bytes + rows.size), &width,
                                                &height, NULL, (int)decoding->channels);
    size_t row_bytes = (size_t)decoding->width * decoding->channels;

    /* The header is sound, so only an allocation can fail. */
    if (!pixels)
        return failure_memory(decoding->error);

    enum status status = decoding_check_shape(
        decoding, (uint64_t)width, decoding->height - count + (uint64_t)height, decoding->channels);

    for (uint64_t y = first; !status && y < first + count; y++)
        memcpy(decoding_row(decoding, bitmap->is_top_down ? y : decoding->height - 1 - y),
               pixels + (y - first) * row_bytes, row_bytes);
    lib.stbi_image_free(pixels);
    return status;
}

static enum status decode(const struct decoding *decoding)
{
    struct bitmap bitmap = {0};

    if (describe(&bitmap, decoding))
        return error_status(decoding->error);

    uint64_t band_rows = BAND_BYTES / bitmap.pitch + 1;
    uint8_t *band = malloc(bitmap.head_bytes + band_rows * bitmap.pitch);
    enum status status = band ? STATUS_OK : failure_memory(decoding->error);

    for (uint64_t y = 0; !status && y < decoding->height; y += band_rows) {
        uint64_t left = decoding->height - y;

        status = decoding_check_stop(decoding);
        if (!status)
            status = read_band(&bitmap, decoding, band, y, left < band_rows ? left : band_rows);
    }
    free(band);
    return status;
}

const struct codec bmp_codec = {
    .library = "libstb.so.0",
    .package = "libstb0",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .decode = decode,
};

#include "proto/image_header.h"

#include "proto/image/reader.h"

#include <inttypes.h>

const char *const image_format_names[IMAGE_FORMATS + 1] = {
#define X(symbol, name) name,
    IMAGE_FORMAT_TABLE(X)
#undef X
};

const char *const image_format_titles[IMAGE_FORMATS] = {
    [IMAGE_JPEG] = "JPEG", [IMAGE_PNG] = "PNG",   [IMAGE_WEBP] = "WebP",
    [IMAGE_BMP] = "BMP",   [IMAGE_TIFF] = "TIFF", [IMAGE_GIF] = "GIF",
};

static enum status (*const readers[IMAGE_FORMATS])(struct image_facts *, struct image_bytes,
                                                   struct error *) = {
    [IMAGE_JPEG] = jpeg_header_read, [IMAGE_PNG] = png_header_read,
    [IMAGE_WEBP] = webp_header_read, [IMAGE_BMP] = bmp_header_read,
    [IMAGE_TIFF] = tiff_header_read, [IMAGE_GIF] = gif_header_read,
};

/* Much text starts with "BM" too, so the size of the header must be one of the known ones. */
static bool is_bmp(struct image_bytes file)
{
    uint8_t field[4];

    if (!image_has_text(file, 0, "BM") || !image_copy(field, file, 14, sizeof field))
        return false;

    uint64_t size = little_endian(field, sizeof field);

    return size == 12 || size == 40 || size == 52 || size == 56 || size == 64 || size == 108 ||
           size == 124;
}

enum image_format image_format_of(const uint8_t *file, uint64_t size)
{
    struct image_bytes bytes = {file, size};

    if (image_has_text(bytes, 0, "\xff\xd8\xff"))
        return IMAGE_JPEG;
    if (image_has_text(bytes, 0, "\x89PNG\r\n\x1a\n"))
        return IMAGE_PNG;
    if (image_has_text(bytes, 0, "RIFF") && image_has_text(bytes, 8, "WEBP"))
        return IMAGE_WEBP;
    if (image_has_text(bytes, 0, "II*\0") || image_has_text(bytes, 0, "MM\0*") ||
        image_has_text(bytes, 0, "II+\0") || image_has_text(bytes, 0, "MM\0+"))
        return IMAGE_TIFF;
    if (image_has_text(bytes, 0, "GIF87a") || image_has_text(bytes, 0, "GIF89a"))
        return IMAGE_GIF;
    return is_bmp(bytes) ? IMAGE_BMP : IMAGE_FORMATS;
}

static enum status refuse_unknown(struct image_bytes file, struct error *error)
{
    if (!file.size)
        return failure(error, STATUS_BAD_DATA, "the file is empty");

    const char *kind = image_other_kind(file);

    if (!kind && file.size < IMAGE_SIGNATURE_BYTES)
        return failure(error, STATUS_BAD_DATA,
                       "the file is cut short, or is not an image: it ends after byte %" PRIu64,
                       file.size);
    return failure(error, STATUS_BAD_DATA,
                   "the file is %s%snot an image that decode reads (JPEG, PNG, WebP, BMP, TIFF or "
                   "GIF)",
                   kind ? kind : "", kind ? ", and " : "");
}

enum status image_header_read(struct image_header *header, const uint8_t *file, uint64_t size,
                              struct error *error)
{
    struct image_bytes bytes = {file, size};
    struct image_facts facts = {0};
    enum image_format format = image_format_of(file, size);

    if (format == IMAGE_FORMATS)
        return refuse_unknown(bytes, error);
    if (readers[format](&facts, bytes, error))
        return error_status(error);
    if (!facts.width || !facts.height)
        return failure(error, STATUS_BAD_DATA,
                       "the %s file is damaged: it gives its size as %" PRIu64 "x%" PRIu64,
                       image_format_titles[format], facts.width, facts.height);
    if (facts.width > DIMENSION_MAX || facts.height > DIMENSION_MAX)
        return failure(error, STATUS_LIMIT,
                       "the %s picture is %" PRIu64 "x%" PRIu64 ", and the limit for a side is %u",
                       image_format_titles[format], facts.width, facts.height, DIMENSION_MAX);

    uint8_t orientation = image_orientation(&facts);

    *header = (struct image_header){
        .width = (uint32_t)(orientation < 5 ? facts.width : facts.height),
        .height = (uint32_t)(orientation < 5 ? facts.height : facts.width),
        .format = (uint8_t)format,
        .channels = facts.is_gray ? 1 : 3,
        .orientation = orientation,
        .is_plain_jpeg = facts.is_plain_jpeg,
    };
    return STATUS_OK;
}

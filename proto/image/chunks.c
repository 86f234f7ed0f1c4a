/* PNG and WebP files are chains of chunks. Their metadata may come after the pixels. */
#include "proto/image/reader.h"

#define TAIL_BYTES 65536U

/* A file with too many chunks to visit has any late EXIF near its end. This looks there for the
 * chunk's type, with the start of EXIF data `gap` bytes after it. */
static struct image_bytes exif_in_tail(struct image_bytes file, const char *type, unsigned gap)
{
    uint64_t at = file.size > TAIL_BYTES ? file.size - TAIL_BYTES : 0;

    for (unsigned i = 0; i < 16 && at < file.size; i++) {
        const uint8_t *found = memmem(file.start + at, file.size - at, type, 4);

        if (!found)
            break;
        at = (uint64_t)(found - file.start) + 4;

        struct image_bytes exif = image_part(file, at + gap, TAIL_BYTES);

        if (image_has_text(exif, 0, "II*\0") || image_has_text(exif, 0, "MM\0*") ||
            image_has_text(exif, 0, "Exif\0\0"))
            return exif;
    }
    return (struct image_bytes){0};
}

/* The decoder reports a chain that ends too soon. */
static void find_png_metadata(struct image_facts *facts, struct image_bytes file)
{
    uint64_t at = 8;
    uint8_t head[8];

    for (unsigned i = 0; i < IMAGE_PARTS_MAX; i++) {
        if (!image_copy(head, file, at, sizeof head) || memcmp(head + 4, "IEND", 4) == 0)
            return;

        struct image_bytes chunk = image_part(file, at + sizeof head, big_endian(head, 4));

        if (memcmp(head + 4, "eXIf", 4) == 0 && !facts->exif.size)
            facts->exif = chunk;
        if (memcmp(head + 4, "iTXt", 4) == 0 && image_has_text(chunk, 0, "XML:com.adobe.xmp\0\0"))
            facts->xmp = chunk;
        at += sizeof head + big_endian(head, 4) + 4;
    }
    if (!facts->exif.size)
        facts->exif = exif_in_tail(file, "eXIf", 0);
}

enum status png_header_read(struct image_facts *facts, struct image_bytes file, struct error *error)
{
    uint8_t head[25];

    if (!image_copy(head, file, 8, sizeof head))
        return image_cut_short(error, "PNG");
    if (memcmp(head + 4, "CgBI", 4) == 0)
        return image_not_read(error, "Apple's CgBI variant of PNG; save it as plain PNG");
    if (memcmp(head, "\0\0\0\rIHDR", 8) != 0)
        return image_damaged(error, "PNG", "it does not start with an IHDR chunk");
    facts->width = big_endian(head + 8, 4);
    facts->height = big_endian(head + 12, 4);
    facts->is_gray = !(head[17] & 2);
    find_png_metadata(facts, file);
    return STATUS_OK;
}

/* As in libwebp, a chunk counts only if the file's flags announce it. */
static void find_webp_metadata(struct image_facts *facts, struct image_bytes file, uint8_t flags)
{
    bool wants_exif = flags & 8;
    bool wants_xmp = flags & 4;
    uint64_t at = 12;
    uint8_t head[8];

    for (unsigned i = 0; i < IMAGE_PARTS_MAX; i++) {
        if (!(wants_exif || wants_xmp) || !image_copy(head, file, at, sizeof head))
            return;

        uint64_t size = little_endian(head + 4, 4);

        if (wants_exif && memcmp(head, "EXIF", 4) == 0) {
            facts->exif = image_part(file, at + sizeof head, size);
            wants_exif = false;
        } else if (wants_xmp && memcmp(head, "XMP ", 4) == 0) {
            facts->xmp = image_part(file, at + sizeof head, size);
            wants_xmp = false;
        }
        at += sizeof head + size + size % 2;
    }
    if (wants_exif)
        facts->exif = exif_in_tail(file, "EXIF", 4);
}

enum status webp_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error)
{
    uint8_t head[30] = {0};
    const uint8_t *body = head + 20;

    /* The smallest lossless files are shorter than the other kinds' headers. */
    if (!image_copy(head, file, 0, file.size < sizeof head ? 25 : sizeof head) ||
        little_endian(head + 4, 4) + 8 > file.size)
        return image_cut_short(error, "WebP");
    file.size = little_endian(head + 4, 4) + 8;
    if (memcmp(head + 12, "VP8 ", 4) == 0 && memcmp(body + 3, "\x9d\x01\x2a", 3) == 0) {
        facts->width = little_endian(body + 6, 2) & 0x3fff;
        facts->height = little_endian(body + 8, 2) & 0x3fff;
    } else if (memcmp(head + 12, "VP8L", 4) == 0 && body[0] == 0x2f) {
        facts->width = (little_endian(body + 1, 4) & 0x3fff) + 1;
        facts->height = (little_endian(body + 1, 4) >> 14 & 0x3fff) + 1;
    } else if (memcmp(head + 12, "VP8X", 4) == 0) {
        facts->width = little_endian(body + 4, 3) + 1;
        facts->height = little_endian(body + 7, 3) + 1;
        find_webp_metadata(facts, file, body[0]);
    } else {
        return image_damaged(error, "WebP", "it does not start with a picture's header");
    }
    return STATUS_OK;
}

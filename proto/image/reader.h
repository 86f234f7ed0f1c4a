/* What the readers of each format's header share. The file may change while it is read, so a reader
 * copies a field before it checks or uses it, and every loop has a fixed limit. */
#ifndef PROTO_IMAGE_READER_H
#define PROTO_IMAGE_READER_H

#include "proto/util/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The most segments, chunks or directory entries that a reader visits. */
#define IMAGE_PARTS_MAX 4096U

struct image_bytes {
    const uint8_t *start;
    uint64_t size;
};

/* What a header says of the picture as it is stored. */
struct image_facts {
    uint64_t width;
    uint64_t height;
    bool is_gray;
    bool is_plain_jpeg;
    struct image_bytes exif;
    struct image_bytes xmp;
};

/* Returns as much of that part as exists. */
static inline struct image_bytes image_part(struct image_bytes bytes, uint64_t at, uint64_t size)
{
    if (at >= bytes.size)
        return (struct image_bytes){0};
    return (struct image_bytes){bytes.start + at, size < bytes.size - at ? size : bytes.size - at};
}

/* Returns false if the bytes end too soon. */
static inline bool image_copy(void *copy, struct image_bytes bytes, uint64_t at, uint64_t size)
{
    if (at >= bytes.size || size > bytes.size - at)
        return false;
    memcpy(copy, bytes.start + at, size);
    /* The compiler must not read the file again in place of the copy. */
    __asm__ volatile("" : : "r"(copy) : "memory");
    return true;
}

static inline bool image_has(struct image_bytes bytes, uint64_t at, const char *text, uint64_t size)
{
    return at < bytes.size && size <= bytes.size - at && memcmp(bytes.start + at, text, size) == 0;
}

#define image_has_text(bytes, at, literal) image_has(bytes, at, literal, sizeof(literal) - 1)

static inline uint64_t big_endian(const uint8_t *bytes, unsigned size)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t little_endian(const uint8_t *bytes, unsigned size)
{
    uint64_t value = 0;

    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

/* Every decoder uses these words, so that one fault has one description. `name` is a literal. */
#define image_cut_short(error, name)                                                               \
    failure(error, STATUS_BAD_DATA, "the " name " file is cut short")
#define image_damaged(error, name, ...)                                                            \
    failure(error, STATUS_BAD_DATA, "the " name " file is damaged: " __VA_ARGS__)

/* This is for a rare variant of a format, in a file that may well be sound. */
#define image_not_read(error, ...)                                                                 \
    failure(error, STATUS_UNSUPPORTED, "decode does not read " __VA_ARGS__)

enum status jpeg_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error);
enum status png_header_read(struct image_facts *facts, struct image_bytes file,
                            struct error *error);
enum status webp_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error);
enum status bmp_header_read(struct image_facts *facts, struct image_bytes file,
                            struct error *error);
enum status tiff_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error);
enum status gif_header_read(struct image_facts *facts, struct image_bytes file,
                            struct error *error);

/* Returns the orientation from 1 to 8. XMP counts only if EXIF has none. Metadata that makes no
 * sense is ignored, as picture viewers ignore it. */
uint8_t image_orientation(const struct image_facts *facts);

/* Returns a phrase such as "a PDF document" for a well-known kind of file, or NULL. */
const char *image_other_kind(struct image_bytes file);

#endif

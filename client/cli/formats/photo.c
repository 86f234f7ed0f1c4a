#include "client/cli/formats/photo.h"

#include <string.h>

/* A walk through a file's structure, which reads only as far as it must. So it ends on a live
 * stream as soon as the second image starts. */
struct walk {
    struct source *source;
    struct problem *problem;
    bool failed;
    bool is_animated;
    bool has_attachments; /* A JPEG file lists further pictures, in the Multi-Picture Format. */
};

static const uint8_t *bytes_of(const struct source *source)
{
    return (const uint8_t *)source->buffer + source->start;
}

static uint64_t buffered(const struct source *source)
{
    return source->end - source->start;
}

/* Returns whether the file has `size` bytes, which are then in the buffer. */
static bool has(struct walk *walk, uint64_t size)
{
    if (size > buffered(walk->source) && !walk->failed)
        walk->failed =
            !source_peek(walk->source, min_u64(size, PHOTO_BYTES_MAX + 1), walk->problem);
    return size <= buffered(walk->source);
}

/* Returns -1 past the end. */
static int byte_at(struct walk *walk, uint64_t at)
{
    return has(walk, at + 1) ? bytes_of(walk->source)[at] : -1;
}

static bool text_at(struct walk *walk, uint64_t at, const char *text)
{
    return has(walk, at + strlen(text)) &&
           memcmp(bytes_of(walk->source) + at, text, strlen(text)) == 0;
}

/* Returns 0 past the end. */
static uint64_t number_at(struct walk *walk, uint64_t at, unsigned size, bool is_big_endian)
{
    uint64_t number = 0;

    for (unsigned i = 0; i < size && has(walk, at + size); i++)
        number = number << 8 | bytes_of(walk->source)[at + (is_big_endian ? i : size - 1 - i)];
    return number;
}

/* Moves to the next byte 0xFF, or returns false if there is none. */
static bool find_jpeg_marker(struct walk *walk, uint64_t *at)
{
    for (; has(walk, *at + 1); *at = buffered(walk->source)) {
        const uint8_t *bytes = bytes_of(walk->source);
        const uint8_t *found = memchr(bytes + *at, 0xFF, buffered(walk->source) - *at);

        if (found) {
            *at = (uint64_t)(found - bytes);
            return true;
        }
    }
    return false;
}

/* Each of these functions returns where the first image ends, or 0 if the file ends before that. */
static uint64_t walk_jpeg(struct walk *walk)
{
    for (uint64_t at = 2; find_jpeg_marker(walk, &at);) {
        const int marker = byte_at(walk, at + 1);

        /* In a stream, a frame that has lost its end is followed by the next one's start. */
        if (marker == 0xD9 || marker == 0xD8)
            return marker == 0xD9 ? at + 2 : at;
        walk->has_attachments |= marker == 0xE2 && text_at(walk, at + 4, "MPF");
        if (marker < 0xC0 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD7))
            at++;
        else
            at += 2 + number_at(walk, at + 2, 2, true);
    }
    return 0;
}

static uint64_t walk_png(struct walk *walk)
{
    for (uint64_t at = 8; !walk->is_animated && has(walk, at + 12);
         at += 12 + number_at(walk, at, 4, true)) {
        if (text_at(walk, at + 4, "IEND"))
            return at + 12;
        walk->is_animated = text_at(walk, at + 4, "acTL") && number_at(walk, at + 8, 4, true) > 1;
    }
    return 0;
}

static uint64_t gif_palette_bytes(int flags)
{
    return flags > 0 && (flags & 0x80) ? UINT64_C(6) << (flags & 7) : 0;
}

static uint64_t walk_gif(struct walk *walk)
{
    uint64_t at = 13 + gif_palette_bytes(byte_at(walk, 10));
    bool has_image = false;

    for (int block = 0; (block = byte_at(walk, at)) == ',' || block == '!'; at++) {
        walk->is_animated = has_image && block == ',';
        if (walk->is_animated)
            return 0;
        has_image |= block == ',';
        at += block == ',' ? 11 + gif_palette_bytes(byte_at(walk, at + 9)) : 2;
        for (int length = 0; (length = byte_at(walk, at)) > 0;)
            at += 1 + (uint64_t)length;
    }
    return has(walk, at + 1) ? at + 1 : 0;
}

static uint64_t walk_image(struct walk *walk, enum image_format format)
{
    uint64_t end = 0;

    switch (format) {
    case IMAGE_JPEG:
        return walk_jpeg(walk);
    case IMAGE_PNG:
        return walk_png(walk);
    case IMAGE_GIF:
        return walk_gif(walk);
    case IMAGE_WEBP:
        walk->is_animated = text_at(walk, 12, "VP8X") && (number_at(walk, 20, 1, false) & 2);
        end = 8 + number_at(walk, 4, 4, false);
        break;
    case IMAGE_BMP:
        end = max_u64(number_at(walk, 2, 4, false), IMAGE_SIGNATURE_BYTES);
        break;
    default:
        /* A TIFF file does not say where it ends. */
        return has(walk, PHOTO_BYTES_MAX + 1) ? 0 : buffered(walk->source);
    }
    return !walk->is_animated && has(walk, end) ? end : 0;
}

static enum image_format format_at(struct walk *walk, uint64_t at)
{
    if (!has(walk, at + IMAGE_SIGNATURE_BYTES) && at >= buffered(walk->source))
        return IMAGE_FORMATS;
    return image_format_of(bytes_of(walk->source) + at, buffered(walk->source) - at);
}

/* Other data may have the signature by chance, so a second segment must follow the first. */
static bool jpeg_follows(struct walk *walk, uint64_t at)
{
    for (; find_jpeg_marker(walk, &at); at++)
        if (text_at(walk, at, "\xFF\xD8\xFF") && byte_at(walk, at + 3) >= 0xC0 &&
            byte_at(walk, at + 4 + number_at(walk, at + 4, 2, true)) == 0xFF)
            return true;
    return false;
}

static bool another_follows(struct walk *walk, enum image_format format, uint64_t end,
                            enum photo_search search)
{
    if (walk->has_attachments && search != SEARCH_ALL)
        return false;
    if (format == IMAGE_JPEG && search != SEARCH_ADJACENT)
        return jpeg_follows(walk, end);
    while (byte_at(walk, end) == 0)
        end++;
    return format_at(walk, end) == format;
}

bool photo_inspect(struct source *source, enum photo_search search, struct photo *photo,
                   struct problem *problem)
{
    struct walk walk = {.source = source, .problem = problem};
    const enum image_format format = format_at(&walk, 0);

    *photo = (struct photo){0};
    if (walk.failed || buffered(source) == 0)
        return !walk.failed && fail(problem, "%s is empty", source->name);
    if (format == IMAGE_FORMATS)
        return true;

    const uint64_t end = search == SEARCH_NONE ? 0 : walk_image(&walk, format);
    photo->is_single = !walk.is_animated && !(end && another_follows(&walk, format, end, search)) &&
                       !has(&walk, PHOTO_BYTES_MAX + 1);
    photo->is_cut_short = end == 0;
    photo->size = buffered(source);
    return !walk.failed;
}

bool photo_read_header(struct source *source, struct photo *photo, struct problem *problem)
{
    struct error error;

    if (image_header_read(&photo->header, bytes_of(source), photo->size, &error))
        return fail(problem, "%s: %s", source->name, error.message);
    /* A large file may have to wait for its turn at the memory, and it holds none meanwhile. */
    return !source->is_file || photo->size <= MIB || source_rewind(source, problem);
}

bool photo_read(struct source *source, const struct photo *photo, uint8_t *data,
                struct problem *problem)
{
    struct image_header header;
    struct error error;
    uint64_t count = 0;

    if (buffered(source) == photo->size) {
        memcpy(data, bytes_of(source), photo->size);
        return true;
    }
    if (!source_read(source, data, photo->size, &count, problem))
        return false;
    /* The outputs were sized by the header that was read first. */
    return (count == photo->size && !image_header_read(&header, data, count, &error) &&
            header.width == photo->header.width && header.height == photo->header.height &&
            header.channels == photo->header.channels) ||
           fail(problem, "%s has changed since it was first read", source->name);
}

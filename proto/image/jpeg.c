/* The segments of a JPEG file, up to its first scan. */
#include "proto/image/reader.h"

/* Some cameras leave bytes between segments, and any marker may have padding before it. */
#define STRAY_BYTES_MAX 16384U
#define XMP_PREFIX "http://ns.adobe.com/xap/1.0/\0"

enum marker {
    MARKER_TEMPORARY = 0x01,
    MARKER_BASELINE = 0xc0,
    MARKER_SEQUENTIAL = 0xc1,
    MARKER_HUFFMAN_TABLES = 0xc4,
    MARKER_EXTENSION = 0xc8,
    MARKER_ARITHMETIC_TABLES = 0xcc,
    MARKER_LAST_FRAME = 0xcf,
    MARKER_FIRST_RESTART = 0xd0,
    MARKER_START = 0xd8,
    MARKER_END = 0xd9,
    MARKER_SCAN = 0xda,
    MARKER_APP0 = 0xe0,
    MARKER_APP1 = 0xe1,
    MARKER_APP14 = 0xee,
    MARKER_JPEG_LS = 0xf7,
};

struct walk {
    struct image_bytes file;
    uint64_t at;
    unsigned stray_bytes;
    uint8_t frame_marker; /* It is 0 until the frame header is read, as is the next. */
    uint8_t components;
    bool has_rgb_names;
    bool has_jfif;
    bool has_adobe;
    uint8_t adobe_transform;
};

static enum status next_marker(struct walk *walk, uint8_t *marker, struct error *error)
{
    uint8_t before = 0;

    for (unsigned count = 0; image_copy(marker, walk->file, walk->at++, 1); count++) {
        if (before == 0xff && *marker != 0xff && *marker != 0)
            return STATUS_OK;
        if (count && ++walk->stray_bytes > STRAY_BYTES_MAX)
            return image_damaged(error, "JPEG", "its header has over %u stray bytes",
                                 STRAY_BYTES_MAX);
        before = *marker;
    }
    return image_cut_short(error, "JPEG");
}

static bool starts_frame(uint8_t marker)
{
    return marker == MARKER_JPEG_LS ||
           (marker >= MARKER_BASELINE && marker <= MARKER_LAST_FRAME &&
            marker != MARKER_HUFFMAN_TABLES && marker != MARKER_EXTENSION &&
            marker != MARKER_ARITHMETIC_TABLES);
}

static enum status read_frame(struct walk *walk, struct image_facts *facts, uint8_t marker,
                              struct image_bytes segment, struct error *error)
{
    uint8_t head[6];
    uint8_t components[9];

    if (walk->frame_marker)
        return image_damaged(error, "JPEG", "it has two frame headers");
    if (!image_copy(head, segment, 0, sizeof head) || segment.size != 6U + 3U * head[5])
        return image_damaged(error, "JPEG", "its frame header has the wrong length");
    if (marker & 4 || (marker & 3) == 3)
        return image_not_read(error, "%s JPEG; convert it to PNG",
                              (marker & 3) == 3 ? "lossless" : "hierarchical");
    if (head[0] != 8)
        return image_not_read(error, "JPEG with %u-bit samples; convert it to 8 bits", head[0]);
    if (head[5] != 1 && head[5] != 3 && head[5] != 4)
        return image_damaged(error, "JPEG", "it has %u colour components", head[5]);
    walk->frame_marker = marker;
    walk->components = head[5];
    walk->has_rgb_names = image_copy(components, segment, sizeof head, sizeof components) &&
                          components[0] == 'R' && components[3] == 'G' && components[6] == 'B';
    facts->height = big_endian(head + 1, 2);
    facts->width = big_endian(head + 3, 2);
    return STATUS_OK;
}

static void read_metadata(struct walk *walk, struct image_facts *facts, uint8_t marker,
                          struct image_bytes segment)
{
    if (marker == MARKER_APP0 && segment.size >= 14 && image_has_text(segment, 0, "JFIF\0"))
        walk->has_jfif = true;
    if (marker == MARKER_APP1 && !facts->exif.size && image_has_text(segment, 0, "Exif\0\0"))
        facts->exif = segment;
    if (marker == MARKER_APP1 && image_has_text(segment, 0, XMP_PREFIX))
        facts->xmp = segment;
    if (marker == MARKER_APP14 && image_has_text(segment, 0, "Adobe") &&
        image_copy(&walk->adobe_transform, segment, 11, 1))
        walk->has_adobe = true;
}

/* No field names the colour space of three components. This is the order of libjpeg's guesses. */
static bool is_ycbcr(const struct walk *walk)
{
    if (walk->components != 3)
        return false;
    return walk->has_jfif || (walk->has_adobe ? walk->adobe_transform != 0 : !walk->has_rgb_names);
}

enum status jpeg_header_read(struct image_facts *facts, struct image_bytes file,
                             struct error *error)
{
    struct walk walk = {.file = file, .at = 2};

    for (unsigned i = 0; i < IMAGE_PARTS_MAX; i++) {
        uint8_t marker;
        uint8_t field[2];

        if (next_marker(&walk, &marker, error))
            return error_status(error);
        if (marker == MARKER_END || (marker == MARKER_SCAN && !walk.frame_marker))
            return image_damaged(error, "JPEG", "it has no picture");
        if (marker == MARKER_TEMPORARY ||
            (marker >= MARKER_FIRST_RESTART && marker <= MARKER_START))
            continue;
        if (!image_copy(field, file, walk.at, sizeof field))
            return image_cut_short(error, "JPEG");

        uint64_t length = big_endian(field, 2) < 2 ? 2 : big_endian(field, 2);
        struct image_bytes segment = image_part(file, walk.at + 2, length - 2);

        walk.at += length;
        if (walk.at >= file.size)
            return image_cut_short(error, "JPEG");
        if (marker == MARKER_SCAN) {
            facts->is_gray = walk.components == 1;
            facts->is_plain_jpeg =
                walk.frame_marker <= MARKER_SEQUENTIAL && (facts->is_gray || is_ycbcr(&walk));
            return STATUS_OK;
        }
        if (starts_frame(marker) && read_frame(&walk, facts, marker, segment, error))
            return error_status(error);
        read_metadata(&walk, facts, marker, segment);
    }
    return image_damaged(error, "JPEG", "it has over %u segments before its picture",
                         IMAGE_PARTS_MAX);
}

/* BMP and GIF have no gray mode. As in Pillow, a palette of the gray levels in order means gray. */
#include "proto/image/reader.h"

/* Each entry of a gray palette is `step` brighter than the one before it. */
static bool is_gray_ramp(struct image_bytes palette, uint64_t count, unsigned entry_bytes,
                         unsigned step)
{
    uint8_t colours[256 * 4];

    if (count > 256 || !image_copy(colours, palette, 0, count * entry_bytes))
        return false;
    for (uint64_t i = 0; i < count; i++)
        for (unsigned channel = 0; channel < 3; channel++)
            if (colours[i * entry_bytes + channel] != i * step)
                return false;
    return true;
}

enum status bmp_header_read(struct image_facts *facts, struct image_bytes file, struct error *error)
{
    uint8_t head[40] = {0};

    if (!image_copy(head, file, 14, 12))
        return image_cut_short(error, "BMP");

    uint64_t header_bytes = little_endian(head, 4);
    bool is_old = header_bytes == 12;

    if (!is_old && !image_copy(head + 12, file, 26, sizeof head - 12))
        return image_cut_short(error, "BMP");

    uint64_t bits = little_endian(head + (is_old ? 10 : 14), 2);
    uint64_t colours = little_endian(head + 32, 4);

    facts->width = little_endian(head + 4, is_old ? 2 : 4);
    facts->height = is_old ? little_endian(head + 6, 2) : little_endian(head + 8, 4);
    /* A negative height means that the top row comes first. */
    if (facts->height >> 31)
        facts->height = (1ULL << 32) - facts->height;
    if (bits > 8)
        return STATUS_OK;
    if (!colours)
        colours = 1U << bits;
    facts->is_gray = is_gray_ramp(image_part(file, 14 + header_bytes, UINT64_MAX), colours,
                                  is_old ? 3 : 4, colours == 2 ? 255 : 1);
    return STATUS_OK;
}

/* Returns the size of the palette that `flags` announces. */
static uint64_t read_gif_palette(struct image_facts *facts, struct image_bytes file, uint64_t at,
                                 uint8_t flags)
{
    uint64_t count = 2U << (flags & 7);

    if (!(flags & 0x80))
        return 0;
    facts->is_gray = is_gray_ramp(image_part(file, at, UINT64_MAX), count, 3, 1);
    return 3 * count;
}

static enum status read_gif_frame(struct image_facts *facts, struct image_bytes file, uint64_t at,
                                  struct error *error)
{
    uint8_t frame[9];

    if (!image_copy(frame, file, at, sizeof frame))
        return image_cut_short(error, "GIF");

    uint64_t right = little_endian(frame, 2) + little_endian(frame + 4, 2);
    uint64_t bottom = little_endian(frame + 2, 2) + little_endian(frame + 6, 2);

    /* The canvas grows to hold a first frame that reaches past it. */
    if (right > facts->width)
        facts->width = right;
    if (bottom > facts->height)
        facts->height = bottom;
    at += sizeof frame;
    if (at + read_gif_palette(facts, file, at, frame[8]) >= file.size)
        return image_cut_short(error, "GIF");
    return STATUS_OK;
}

enum status gif_header_read(struct image_facts *facts, struct image_bytes file, struct error *error)
{
    uint8_t head[13];
    bool is_in_extension = false;

    if (!image_copy(head, file, 0, sizeof head))
        return image_cut_short(error, "GIF");
    facts->width = little_endian(head + 6, 2);
    facts->height = little_endian(head + 8, 2);
    facts->is_gray = true;

    uint64_t at = sizeof head + read_gif_palette(facts, file, sizeof head, head[10]);

    /* An extension is a chain of blocks of at most 255 bytes, so a file can have many. */
    for (unsigned i = 0; i < 4 * IMAGE_PARTS_MAX; i++) {
        uint8_t byte;

        if (!image_copy(&byte, file, at++, 1))
            return image_cut_short(error, "GIF");
        if (is_in_extension) {
            at += byte;
            is_in_extension = byte != 0;
        } else if (byte == '!') {
            at++;
            is_in_extension = true;
        } else if (byte == ',') {
            return read_gif_frame(facts, file, at, error);
        } else {
            return image_damaged(error, "GIF", "it has no picture where one should start");
        }
    }
    return image_damaged(error, "GIF", "it has over %u blocks before its picture",
                         4 * IMAGE_PARTS_MAX);
}

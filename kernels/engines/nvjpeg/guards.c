#include "kernels/engines/nvjpeg/guards.h"

#include "proto/bounds.h"

#include <string.h>

#define BLOCK_SIDE 8U
#define BLANK_HEADER_BYTES 256U

/* With tables that suit padding, bits of 0 make a block of luma from 2 + 63 x 3 of them, and a
 * block of chroma from 4. The margin is for the code in which the scan's own bits end. */
#define LUMA_PADDING_BYTES 24U
#define CHROMA_PADDING_BYTES 1U
#define PADDING_MARGIN_BYTES 64U

enum guard guard_choose(const struct jpeg_copy *copy, const struct image_header *header)
{
    return copy->suits_padding && stored_width(header) >= 2 * BLOCK_SIDE ? GUARD_PADDING
                                                                         : GUARD_BLANK;
}

static uint64_t count_padding(const struct image_header *header, unsigned across, unsigned down)
{
    return PADDING_MARGIN_BYTES +
           count_mcus(header, across, down) * (across * down * LUMA_PADDING_BYTES +
                                               (header->channels - 1U) * CHROMA_PADDING_BYTES);
}

uint64_t guard_bytes_max(uint64_t file_bytes, const struct image_header *header)
{
    /* No layout has more blocks in a plane than this. */
    const uint64_t blocks = 4 * count_mcus(header, 2, 2);

    return max_u64(file_bytes + BLANK_HEADER_BYTES,
                   PADDING_MARGIN_BYTES + blocks * (LUMA_PADDING_BYTES + 2 * CHROMA_PADDING_BYTES));
}

static void add_marker(struct jpeg_copy *file, uint8_t marker)
{
    file->bytes[file->size++] = 0xFF;
    file->bytes[file->size++] = marker;
}

static void end_with_zeros(struct jpeg_copy *file, uint64_t count)
{
    memset(file->bytes + file->size, 0, count);
    file->size += count;
    add_marker(file, EOI);
}

void guard_pad(struct jpeg_copy *copy, const struct image_header *header)
{
    copy->size -= 2; /* The end marker moves. */
    end_with_zeros(copy, count_padding(header, copy->across, copy->down));
}

/* Writes a segment whose body is zeros, and returns the body. */
static uint8_t *add_segment(struct jpeg_copy *file, uint8_t marker, uint8_t size)
{
    const uint8_t start[SEGMENT_START] = {0xFF, marker, 0, (uint8_t)(size + 2)};
    uint8_t *segment = memcpy(file->bytes + file->size, start, sizeof start);

    file->size += sizeof start + size;
    return memset(segment + sizeof start, 0, size);
}

/* Each Huffman table has one code of one bit, which says that there is nothing. So the scan is
 * all zeros. It is longer than it need be, so that nvJPEG has no reason to replace a buffer between
 * the blank and the file. */
void guard_write_blank(struct jpeg_copy *blank, const struct jpeg_copy *copy,
                       const struct image_header *header)
{
    const uint8_t channels = header->channels;
    const uint32_t sides[] = {stored_height(header), stored_width(header)};

    *blank = (struct jpeg_copy){.bytes = blank->bytes, .across = copy->across, .down = copy->down};
    add_marker(blank, SOI);
    memset(add_segment(blank, DQT, 65) + 1, 1, 64);
    for (unsigned i = 0; i < 4; i++) {
        uint8_t *table = add_segment(blank, DHT, 18);

        table[0] = (uint8_t)(i % 2 * 16 + i / 2);
        table[1] = 1;
    }

    uint8_t *frame = add_segment(blank, SOF0, (uint8_t)(6 + 3 * channels));
    uint8_t *scan = add_segment(blank, SOS, (uint8_t)(4 + 2 * channels));
    frame[0] = 8;
    for (unsigned i = 0; i < 4; i++)
        frame[1 + i] = (uint8_t)(sides[i / 2] >> (i % 2 ? 0 : 8));
    frame[5] = scan[0] = channels;
    for (size_t i = 0; i < channels; i++) {
        frame[6 + 3 * i] = scan[1 + 2 * i] = (uint8_t)(i + 1);
        frame[7 + 3 * i] = i ? 0x11 : (uint8_t)(copy->across << 4 | copy->down);
        scan[2 + 2 * i] = i ? 0x11 : 0;
    }
    scan[2 + 2 * channels] = 63;
    end_with_zeros(blank, copy->size);
}

/* A blank's tail is the last row of the last block. Padding's is a row of the last two whole blocks
 * at the bottom. It is their second row, because the first has some of the chroma above. */
struct tail guard_find_tail(enum guard guard, const struct image_header *header)
{
    const uint64_t width = stored_width(header);
    const uint64_t last_row = stored_height(header) - 1;
    const bool is_blank = guard == GUARD_BLANK;
    const uint64_t row =
        is_blank ? last_row : min_u64(last_row / BLOCK_SIDE * BLOCK_SIDE + 1, last_row);
    const uint64_t left =
        (is_blank ? (width - 1) / BLOCK_SIDE : width / BLOCK_SIDE - 2) * BLOCK_SIDE;

    return (struct tail){(row * width + left) * header->channels,
                         (is_blank ? width - left : (uint64_t)2 * BLOCK_SIDE) * header->channels};
}

static bool repeats(const uint8_t *bytes, uint64_t size, uint64_t period)
{
    return memcmp(bytes, bytes + period, size - period) == 0;
}

bool guard_shows(enum guard guard, const struct image_header *header, const uint8_t *tail)
{
    const uint64_t size = guard_find_tail(guard, header).size;

    if (guard == GUARD_BLANK)
        return tail[0] == BLANK_LEVEL && repeats(tail, size, 1);
    return repeats(tail, size, size / 2) && !repeats(tail, size, header->channels);
}

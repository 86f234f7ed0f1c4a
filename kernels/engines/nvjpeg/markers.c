#include "kernels/engines/nvjpeg/markers.h"

#include <stddef.h>
#include <string.h>

#define NO_SYMBOL 0xFF

/* What the segments so far have said. */
struct frame {
    const uint8_t *components; /* Each has 3 bytes: its id, its sampling and its table. */
    uint32_t quantizers;       /* a bit for each table that is defined */
    uint32_t huffman_tables;   /* likewise, by the byte that has its class and number */
    uint8_t zero_symbols[18];  /* By that byte too: what two bits of 0 mean, or NO_SYMBOL. */
    bool has_standard_zeros;
    uint32_t restart_interval;
    unsigned across;
    unsigned down;
};

static uint32_t read_u16(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 8 | bytes[1];
}

/* A block takes at least 2 bits. */
static uint64_t least_scan_bytes(const struct image_header *header, unsigned across, unsigned down)
{
    return (count_mcus(header, across, down) * (across * down + header->channels - 1) + 3) / 4;
}

static bool has_bit(uint32_t bits, unsigned index)
{
    return index < 32 && (bits >> index & 1);
}

/* Only tables of 8 bits are accepted. */
static bool read_quantizers(struct frame *frame, const uint8_t *body, uint32_t size)
{
    for (; size >= 65 && body[0] < 4; body += 65, size -= 65)
        frame->quantizers |= 1U << body[0];
    return size == 0;
}

/* Returns the size of the table at `body`, or 0 if it is not valid in a baseline file. */
static uint32_t check_huffman_table(const uint8_t *body, uint32_t size)
{
    uint32_t symbols = 0;
    uint32_t code_space = 0;

    if (size < 17 || (body[0] & ~0x11))
        return 0;
    for (unsigned length = 1; length <= 16; length++) {
        symbols += body[length];
        code_space += (uint32_t)body[length] << (16 - length);
    }

    const bool is_ac = body[0] >> 4;
    if (!symbols || symbols > (is_ac ? 162 : 12) || 17 + symbols > size || code_space >= 1U << 16)
        return 0;
    for (uint32_t i = 17; i < 17 + symbols; i++)
        if (is_ac ? (body[i] & 15) > 10 : body[i] > 11)
            return 0;
    return 17 + symbols;
}

static bool read_huffman_tables(struct frame *frame, const uint8_t *body, uint32_t size)
{
    for (uint32_t used = 0; (used = check_huffman_table(body, size)); body += used, size -= used) {
        frame->huffman_tables |= 1U << body[0];
        frame->zero_symbols[body[0]] = !body[1] && body[2] ? body[17] : NO_SYMBOL;
    }
    return size == 0;
}

static const char *read_frame(struct frame *frame, uint8_t *body, uint32_t size,
                              const struct image_header *header)
{
    const uint32_t width = stored_width(header);
    const uint32_t height = stored_height(header);
    uint8_t *components = body + 6;

    if (frame->components || size != 6 + 3U * header->channels || body[0] != 8 ||
        read_u16(body + 1) != height || read_u16(body + 3) != width || body[5] != header->channels)
        return "its frame is not the one that its header gave";

    unsigned across = components[1] >> 4;
    unsigned down = components[1] & 15;
    if (across < 1 || across > 2 || down < 1 || down > 2 ||
        (header->channels == 3 && (components[4] != 0x11 || components[7] != 0x11)))
        return "its subsampling is unusual";
    if (header->channels == 1) {
        /* The factors have no effect when there is one component. */
        components[1] = 0x11;
        across = down = 1;
    } else if (components[0] > 1 || components[3] != components[0] + 1 ||
               components[6] != components[0] + 2) {
        return "its components have unusual ids";
    }
    frame->components = components;
    frame->across = across;
    frame->down = down;
    return NULL;
}

static const char *read_scan_header(struct frame *frame, const uint8_t *body, uint32_t size,
                                    unsigned channels)
{
    if (!frame->components || size != 4 + 2 * channels || body[0] != channels ||
        memcmp(body + size - 3, "\0\77\0", 3) != 0)
        return "its first scan is not the whole picture";
    frame->has_standard_zeros = true;
    for (size_t i = 0; i < channels; i++) {
        const unsigned tables = body[2 + 2 * i];

        if (body[1 + 2 * i] != frame->components[3 * i])
            return "its scan has other components than its frame";
        if (!has_bit(frame->quantizers, frame->components[3 * i + 2]) ||
            !has_bit(frame->huffman_tables, tables >> 4) ||
            !has_bit(frame->huffman_tables, 16 + (tables & 15)))
            return "it lacks a table";
        /* DC: no change. AC: in luma a coefficient of one bit, and in chroma the block's end. */
        frame->has_standard_zeros &= frame->zero_symbols[tables >> 4] == 0 &&
                                     frame->zero_symbols[16 + (tables & 15)] == (i == 0);
    }
    return NULL;
}

static const char *read_segment(struct frame *frame, uint8_t marker, uint8_t *body, uint32_t size,
                                const struct image_header *header)
{
    switch (marker) {
    case DQT:
        return read_quantizers(frame, body, size) ? NULL : "a quantization table is unusual";
    case DHT:
        return read_huffman_tables(frame, body, size) ? NULL : "a Huffman table is unusual";
    case DRI:
        if (size != 2)
            return "its restart interval is damaged";
        frame->restart_interval = read_u16(body);
        return NULL;
    case SOF0:
    case SOF1:
        return read_frame(frame, body, size, header);
    case SOS:
        return read_scan_header(frame, body, size, header->channels);
    default:
        return "it has an unusual segment";
    }
}

/* Coded data has a 0 after each 0xFF. That pair comes too often for memchr to be quick. */
static const uint8_t *find_marker(const uint8_t *at, const uint8_t *end)
{
    typedef uint8_t vector __attribute__((vector_size(16)));

    for (; end - at > (ptrdiff_t)sizeof(vector); at += sizeof(vector)) {
        vector first;
        vector second;
        uint64_t words[2];

        memcpy(&first, at, sizeof first);
        memcpy(&second, at + 1, sizeof second);
        first = (vector)(first == 0xFF) & second;
        memcpy(words, &first, sizeof words);
        if (words[0] | words[1])
            break;
    }
    for (; end - at > 1; at++)
        if (at[0] == 0xFF && at[1] != 0)
            return at;
    return NULL;
}

/* Checks the markers in the coded data, and cuts `*size` to the end of the picture. */
static const char *check_scan(const struct frame *frame, const uint8_t *scan, uint64_t *size,
                              const struct image_header *header)
{
    const uint64_t mcus = count_mcus(header, frame->across, frame->down);
    const uint64_t expected = frame->restart_interval ? (mcus - 1) / frame->restart_interval : 0;
    const uint8_t *at = scan;
    uint64_t restarts = 0;

    for (; (at = find_marker(at, scan + *size)) && at[1] != EOI; at += 2)
        if (at[1] != RST0 + restarts++ % 8)
            return "its scan has a marker that is out of place";
    if (!at || (uint64_t)(at - scan) < least_scan_bytes(header, frame->across, frame->down))
        return "it is cut short";
    *size = (uint64_t)(at + 2 - scan);
    return restarts == expected ? NULL : "it has the wrong number of restart markers";
}

const char *jpeg_copy_checked(struct jpeg_copy *copy, const uint8_t *file, uint64_t size,
                              const struct image_header *header)
{
    uint8_t *const to = copy->bytes;
    struct frame frame = {0};
    uint64_t read = 2;
    uint64_t written = 2;

    if (size < 2)
        return "it is cut short";
    memcpy(to, file, 2);
    if (to[0] != 0xFF || to[1] != SOI)
        return "it is not a JPEG file";
    /* Every decision is taken from the copy. */
    for (uint8_t marker = 0; marker != SOS;) {
        uint8_t *segment = to + written;

        if (size - read < SEGMENT_START)
            return "it is cut short";
        memcpy(segment, file + read, SEGMENT_START);
        marker = segment[1];

        const uint32_t length = 2 + read_u16(segment + 2);
        if (segment[0] != 0xFF || length < SEGMENT_START || length > size - read)
            return "a segment is damaged";
        if (marker != COM && (marker < APP0 || marker > APP15)) {
            uint8_t *body = segment + SEGMENT_START;

            memcpy(body, file + read + SEGMENT_START, length - SEGMENT_START);

            const char *cause = read_segment(&frame, marker, body, length - SEGMENT_START, header);
            if (cause)
                return cause;
            written += length;
        }
        read += length;
    }

    uint64_t scan_bytes = size - read;
    memcpy(to + written, file + read, scan_bytes);

    const char *cause = check_scan(&frame, to + written, &scan_bytes, header);
    *copy = (struct jpeg_copy){to, written + scan_bytes, frame.across, frame.down,
                               frame.has_standard_zeros && !frame.restart_interval};
    return cause;
}

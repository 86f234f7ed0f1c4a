#include "client/cli/formats/pnm.h"

#include "client/cli/formats/frame.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAXVAL_MAX 65535U
#define NO_NUMBER UINT32_MAX

enum {
    TEXT_BITS = 1,
    TEXT_GRAY,
    TEXT_RGB,
    BINARY_BITS,
    BINARY_GRAY,
    BINARY_RGB,
    PAM,
};

bool pnm_comes_next(struct source *source, bool before, bool *comes, struct problem *problem)
{
    for (int byte = ' '; before && isspace(byte);) {
        if (!source_read_byte(source, &byte, problem))
            return false;
        source->start -= byte >= 0 && !isspace(byte);
    }
    *comes = false;
    for (int kind = TEXT_BITS; kind <= PAM && !*comes; kind++)
        if (!source_starts_with(source, (char[]){'P', (char)('0' + kind), '\0'}, comes, problem))
            return false;
    return true;
}

/* Reads one character. A comment reads as the line ending that follows it. */
static bool read_character(struct source *source, int *byte, struct problem *problem)
{
    bool in_comment = false;

    do {
        if (!source_read_byte(source, byte, problem))
            return false;
        in_comment |= *byte == '#';
    } while (in_comment && *byte >= 0 && *byte != '\n' && *byte != '\r');
    return true;
}

/* Reads a number and the one character after it. If `digit` is set, it reads a single digit and
 * nothing more. */
static bool read_number(struct source *source, bool digit, uint32_t *number,
                        struct problem *problem)
{
    uint64_t value = 0;
    int byte = ' ';

    while (isspace(byte))
        if (!read_character(source, &byte, problem))
            return false;
    *number = NO_NUMBER;
    while (isdigit(byte) && value < NO_NUMBER) {
        value = value * 10 + (uint64_t)(byte - '0');
        byte = ' ';
        if (!digit && !read_character(source, &byte, problem))
            return false;
        if ((byte < 0 || isspace(byte)) && value < NO_NUMBER)
            *number = (uint32_t)value;
    }
    return true;
}

static bool read_pam_header(struct source *source, struct pnm *pnm, struct problem *problem)
{
    static const char *const keys[] = {"WIDTH", "HEIGHT", "DEPTH", "MAXVAL"};
    uint32_t *const fields[] = {&pnm->width, &pnm->height, &pnm->channels, &pnm->maxval};
    char line[256] = "";

    for (size_t length = 1; strncmp(line, "ENDHDR", strlen("ENDHDR")) != 0;) {
        if (!source_read_line(source, line, sizeof line, &length, problem))
            return false;
        if (length == 0)
            return fail(problem, "the header of %s is cut short", source->name);
        for (int i = 0; i < 4; i++) {
            const unsigned long long value = strncmp(line, keys[i], strlen(keys[i]))
                                                 ? 0
                                                 : strtoull(line + strlen(keys[i]), NULL, 10);

            if (value)
                *fields[i] = value < NO_NUMBER ? (uint32_t)value : NO_NUMBER;
        }
    }
    return pnm->channels == 1 || pnm->channels == 3 ||
           fail(problem, "%s has %" PRIu32 " channels, and only gray and RGB are read",
                source->name, pnm->channels);
}

static uint64_t count_samples(const struct pnm *pnm)
{
    return (uint64_t)pnm->width * pnm->height * pnm->channels;
}

static bool cut_short(const struct source *source, uint64_t count, uint64_t size, const char *unit,
                      struct problem *problem)
{
    return fail(problem, "%s is cut short: %" PRIu64 " of %" PRIu64 " %s", source->name, count,
                size, unit);
}

bool pnm_read_header(struct source *source, struct pnm *pnm, struct problem *problem)
{
    bool comes = false;
    int byte = 0;

    *pnm = (struct pnm){0};
    if (!pnm_comes_next(source, false, &comes, problem) ||
        !source_read_byte(source, &byte, problem))
        return false;
    if (!comes)
        return fail(problem, "%s is not a PGM or PPM image: it %s", source->name,
                    byte < 0 ? "is empty" : "does not start with P1 to P7");
    if (!source_read_byte(source, &byte, problem))
        return false;
    pnm->kind = byte - '0';
    pnm->channels = pnm->kind == TEXT_RGB || pnm->kind == BINARY_RGB ? 3 : 1;
    pnm->maxval = pnm->kind == TEXT_BITS || pnm->kind == BINARY_BITS;
    if (pnm->kind == PAM ? !read_pam_header(source, pnm, problem)
                         : !read_number(source, false, &pnm->width, problem) ||
                               !read_number(source, false, &pnm->height, problem) ||
                               (!pnm->maxval && !read_number(source, false, &pnm->maxval, problem)))
        return false;
    if (pnm->width - 1 >= SIDE_MAX || pnm->height - 1 >= SIDE_MAX)
        return fail(problem, "the header of %s must give a width and a height of 1 to %" PRIu32,
                    source->name, SIDE_MAX);
    if (pnm->maxval - 1 >= MAXVAL_MAX)
        return fail(problem, "the header of %s must give a maxval of 1 to %u", source->name,
                    MAXVAL_MAX);

    const uint64_t least =
        pnm->kind == BINARY_BITS ? (pnm->width + 7ULL) / 8 * pnm->height : count_samples(pnm);
    uint64_t available = 0;
    return source_expect(source, least, &available, problem) &&
           (available == least || cut_short(source, available, least, "bytes at least", problem));
}

static bool read_binary_sample(struct source *source, const struct pnm *pnm, uint32_t *sample,
                               struct problem *problem)
{
    int high = 0;
    int low = 0;

    if ((pnm->maxval > UINT8_MAX && !source_read_byte(source, &high, problem)) ||
        !source_read_byte(source, &low, problem))
        return false;
    *sample = low < 0 ? NO_NUMBER : (uint32_t)(high * 256 + low);
    return true;
}

bool pnm_read_pixels(struct source *source, const struct pnm *pnm, uint8_t *pixels,
                     struct problem *problem)
{
    const uint64_t size = count_samples(pnm);
    uint32_t sample = 0;
    uint64_t at = 0;

    if (pnm->kind > BINARY_BITS && pnm->maxval == UINT8_MAX)
        return source_read(source, pixels, size, &at, problem) &&
               (at == size || cut_short(source, at, size, "bytes", problem));
    for (; at < size; at++) {
        const unsigned bit = pnm->kind == BINARY_BITS ? (unsigned)(at % pnm->width % 8) : 0;

        if (bit == 0 && !(pnm->kind < BINARY_BITS
                              ? read_number(source, pnm->kind == TEXT_BITS, &sample, problem)
                              : read_binary_sample(source, pnm, &sample, problem)))
            return false;
        if (sample == NO_NUMBER && source->at_end)
            return cut_short(source, at, size, "samples", problem);

        const uint32_t value = pnm->kind == BINARY_BITS ? sample >> (7 - bit) & 1 : sample;
        if (value > pnm->maxval)
            return fail(problem,
                        "sample %" PRIu64 " of %s is not a number from 0 to its maxval, %" PRIu32,
                        at, source->name, pnm->maxval);
        /* In a bitmap, 1 is black. */
        pixels[at] = (uint8_t)(pnm->kind == TEXT_BITS || pnm->kind == BINARY_BITS
                                   ? value - 1
                                   : (2 * value * UINT8_MAX + pnm->maxval) / (2 * pnm->maxval));
    }
    return true;
}

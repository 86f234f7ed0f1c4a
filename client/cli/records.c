#include "records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of the UTF-8 character at `text`, or 0. The range allowed for its second byte rules
 * out overlong forms, surrogates and what lies past U+10FFFF. */
static size_t character_length(const unsigned char *text)
{
    const unsigned char lead = text[0];
    const size_t length = lead < 0x80   ? 1
                          : lead < 0xC2 ? 0
                          : lead < 0xE0 ? 2
                          : lead < 0xF0 ? 3
                          : lead < 0xF5 ? 4
                                        : 0;
    const unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;

    for (size_t i = 1; i < length; i++)
        if (text[i] < (i == 1 ? low : 0x80) || text[i] > (i == 1 ? high : 0xBF))
            return 0;
    return length;
}

char *record_quote(const char *path)
{
    const size_t escape_bytes = sizeof "\\u0000" - 1;
    char *quoted = malloc(strlen(path) * escape_bytes + sizeof "\"\"");
    char *out = quoted;

    if (!quoted)
        return NULL;
    *out++ = '"';
    for (const unsigned char *in = (const unsigned char *)path; *in;) {
        size_t length = character_length(in);

        if (length == 0 || *in < 0x20) {
            out += snprintf(out, escape_bytes + 1, "\\u%04x", length ? *in : 0xFFFDU);
            in++;
            continue;
        }
        if (*in == '"' || *in == '\\')
            *out++ = '\\';
        out = mempcpy(out, in, length);
        in += length;
    }
    memcpy(out, "\"", 2);
    return quoted;
}

void record_print_stats(const char *quoted_input, const uint64_t *frame,
                        const struct cubatch_stats *stats)
{
    /* A failure to write stays on the stream, for finish_output. */
    flockfile(stdout);
    printf("{\"input\":%s", quoted_input);
    if (frame)
        printf(",\"frame\":%" PRIu64, *frame);
    printf(",\"count\":%" PRIu64, stats->count);
    if (stats->count)
        printf(",\"min\":%" PRIu64 ",\"max\":%" PRIu64, stats->min, stats->max);
    else
        printf(",\"min\":null,\"max\":null");
    printf(",\"sum\":%" PRIu64 ",\"runs\":%" PRIu64 "}\n", stats->sum, stats->runs);
    funlockfile(stdout);
}

void record_add_stats(struct cubatch_stats *total, const struct cubatch_stats *piece, bool joined)
{
    if (total->count == 0) {
        *total = *piece;
        return;
    }
    total->count += piece->count;
    total->min = piece->min < total->min ? piece->min : total->min;
    total->max = piece->max > total->max ? piece->max : total->max;
    total->sum += piece->sum;
    total->runs += piece->runs - joined;
}

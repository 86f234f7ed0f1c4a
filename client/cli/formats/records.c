#include "client/cli/formats/records.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the length of the UTF-8 character at `text`, or 0 if it is not valid. The range allowed
 * for the second byte rules out overlong forms, surrogates and values above U+10FFFF. */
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

static void print_stats(const struct cubatch_stats *stats)
{
    printf("\"count\":%" PRIu64, stats->count);
    if (stats->count)
        printf(",\"min\":%" PRIu64 ",\"max\":%" PRIu64, stats->min, stats->max);
    else
        printf(",\"min\":null,\"max\":null");
    printf(",\"sum\":%" PRIu64 ",\"runs\":%" PRIu64, stats->sum, stats->runs);
}

static void print_sum(const struct cubatch_sum *sum)
{
    printf("\"count\":%" PRIu64, sum->count);
    if (isfinite(sum->sum))
        printf(",\"sum\":%.17g", sum->sum);
    else
        printf(",\"sum\":null");
}

static void print_bbox(const struct cubatch_bbox *box)
{
    printf("\"nonzero\":%" PRIu64 ",\"x\":%" PRIu64 ",\"y\":%" PRIu64 ",\"width\":%" PRIu64
           ",\"height\":%" PRIu64,
           box->nonzero, box->x, box->y, box->width, box->height);
}

static void print_bins(const uint64_t *bins, uint64_t count)
{
    for (uint64_t bin = 0; bin < count; bin++)
        printf("%s%" PRIu64, bin ? "," : "\"bins\":[", bins[bin]);
    printf("]");
}

void record_print(const char *quoted_input, const uint64_t *frame,
                  const struct cubatch_result *result, const void *output)
{
    /* The stream remembers a failed write, and finish_output reports it. */
    flockfile(stdout);
    printf("{\"input\":%s,", quoted_input);
    if (frame)
        printf("\"frame\":%" PRIu64 ",", *frame);
    if (result->shape.format == CUBATCH_STATS)
        print_stats(&result->record.stats);
    else if (result->shape.format == CUBATCH_SUM)
        print_sum(&result->record.sum);
    else if (result->shape.format == CUBATCH_BBOX)
        print_bbox(&result->record.bbox);
    else
        print_bins(output, result->shape.size / sizeof(uint64_t));
    printf("}\n");
    funlockfile(stdout);
}

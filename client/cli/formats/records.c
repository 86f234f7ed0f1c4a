#include "client/cli/formats/records.h"

#include "client/cli/io.h"

#include <cubatch.h>
#include <inttypes.h>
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

bool record_line_has_key(const char *key)
{
    return strcmp(key, "input") == 0 || strcmp(key, "frame") == 0;
}

/* A label has no character that JSON would escape. */
static bool print_line(const char *quoted_input, const uint64_t *frame,
                       const struct result_kind *kinds, char *const *objects, size_t count)
{
    /* The stream remembers a failed write, and finish_output reports it. */
    flockfile(stdout);
    printf("{\"input\":%s", quoted_input);
    if (frame)
        printf(",\"frame\":%" PRIu64, *frame);
    for (size_t i = 0; i < count; i++) {
        if (objects[i] && *kinds[i].label)
            printf(",\"%s\":%s", kinds[i].label, objects[i]);
        else if (objects[i])
            printf(",%.*s", (int)(strlen(objects[i]) - strlen("{}")), objects[i] + 1);
    }
    printf("}\n");

    const bool written = check_output();
    funlockfile(stdout);
    return written;
}

bool records_print(const char *quoted_input, const uint64_t *frame, const struct result_kind *kinds,
                   const void *const *results, size_t count, struct problem *problem)
{
    char *objects[CUBATCH_RESULTS_MAX] = {NULL};
    bool complete = true;

    for (size_t i = 0; i < count && complete; i++)
        if (kinds[i].is_record && cubatch_record_json(kinds[i].step, results[i], &objects[i]))
            complete = fail(problem, "cannot print a record of %s: %s", quoted_input,
                            cubatch_last_error());
    if (complete && !print_line(quoted_input, frame, kinds, objects, count))
        complete = fail(problem, "the records cannot be written");
    for (size_t i = 0; i < count; i++)
        free(objects[i]);
    return complete;
}

#include "client/cli/formats/quote.h"

#include "proto/util/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *quote_for_json(const char *text)
{
    const size_t escape_bytes = sizeof "\\u0000" - 1;
    const char *end = text + strlen(text);
    char *quoted = malloc(strlen(text) * escape_bytes + sizeof "\"\"");
    char *out = quoted;

    if (!quoted)
        return NULL;
    *out++ = '"';
    while (text < end) {
        const size_t length = utf8_sequence_length(text, (size_t)(end - text));
        const unsigned char lead = (unsigned char)*text;

        if (length == 0 || lead < 0x20) {
            out += snprintf(out, escape_bytes + 1, "\\u%04x", length ? lead : 0xFFFDU);
            text++;
            continue;
        }
        if (lead == '"' || lead == '\\')
            *out++ = '\\';
        out = mempcpy(out, text, length);
        text += length;
    }
    memcpy(out, "\"", 2);
    return quoted;
}

#include "proto/util/base64.h"

#include <stdlib.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

enum status base64_decode(const char *text, uint8_t *bytes, size_t *size, struct error *error)
{
    int values[256];
    uint32_t bits = 0;
    unsigned bit_count = 0;
    size_t padding = 0;

    memset(values, -1, sizeof values);
    for (int i = 0; i < 64; i++)
        values[(unsigned char)alphabet[i]] = i;
    *size = 0;
    for (size_t at = 0; text[at]; at++) {
        int value = values[(unsigned char)text[at]];

        if (value >= 0 && !padding) {
            bits = bits << 6 | (uint32_t)value;
            bit_count += 6;
        } else if (text[at] == '=' && padding < bit_count / 2) {
            padding++;
        } else if (text[at] != '\n' && text[at] != '\r') {
            return failure(error, STATUS_BAD_REQUEST, "the data is not base64 at character %zu",
                           at + 1);
        }
        if (bit_count >= 8) {
            bit_count -= 8;
            if (bytes)
                bytes[*size] = (uint8_t)(bits >> bit_count);
            (*size)++;
        }
    }
    if (bit_count == 6)
        return failure(error, STATUS_BAD_REQUEST, "the base64 data is cut short");
    return STATUS_OK;
}

char *base64_encode(const uint8_t *bytes, size_t size)
{
    char *text = malloc((size + 2) / 3 * 4 + 1);
    char *out = text;

    if (!text)
        return NULL;
    for (size_t at = 0; at < size; at += 3) {
        size_t count = size - at < 3 ? size - at : 3;
        uint32_t bits = 0;

        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *out++ = (char)(i <= count ? alphabet[bits >> (18 - 6 * i) & 63] : '=');
    }
    *out = '\0';
    return text;
}

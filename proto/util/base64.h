#ifndef PROTO_UTIL_BASE64_H
#define PROTO_UTIL_BASE64_H

#include "proto/util/error.h"

#include <stddef.h>
#include <stdint.h>

/* Reads the standard alphabet, padded or not, and skips line breaks. `bytes` must have room for 3/4
 * of the text's length. If it is NULL, the text is only checked and measured. */
enum status base64_decode(const char *text, uint8_t *bytes, size_t *size, struct error *error);

/* Returns padded text that the caller must free, or NULL if memory runs out. */
char *base64_encode(const uint8_t *bytes, size_t size);

#endif

#ifndef PROTO_UTIL_UTF8_H
#define PROTO_UTIL_UTF8_H

#include <stddef.h>

/* The length of the well-formed sequence that starts `text`, or 0. `size` is at least 1. */
size_t utf8_sequence_length(const char *text, size_t size);

/* Replaces control characters and malformed bytes with '?'. */
void utf8_make_printable(char *text);

#endif

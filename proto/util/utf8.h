#ifndef PROTO_UTIL_UTF8_H
#define PROTO_UTIL_UTF8_H

#include <stddef.h>

/* Returns the length of the UTF-8 sequence at `text`, or 0 if it is malformed. `size` is not 0. */
size_t utf8_sequence_length(const char *text, size_t size);

/* Replaces control characters and malformed bytes with '?'. */
void utf8_make_printable(char *text);

#endif

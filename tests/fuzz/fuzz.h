/* What every libFuzzer target defines. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "proto/util/error.h"
#include "proto/util/utf8.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : abort())

/* An error is a line of UTF-8 that says something. */
static inline void require_sound(const struct error *error)
{
    char printable[MESSAGE_BYTES];

    require(error->status && *error->message && memchr(error->message, '\0', MESSAGE_BYTES));
    memcpy(printable, error->message, sizeof printable);
    utf8_make_printable(printable);
    require(strcmp(printable, error->message) == 0);
}

#endif

/* Prints records as JSON lines. */
#ifndef CLIENT_CLI_FORMATS_RECORDS_H
#define CLIENT_CLI_FORMATS_RECORDS_H

#include "client/cli/errors.h"
#include "client/cli/formats/labels.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define LABEL_BYTES 64U

/* What one of a pipeline's results is. */
struct result_kind {
    char label[LABEL_BYTES]; /* A pipeline's only result may have an empty label. */
    char step[LABEL_BYTES];
    bool is_record;
};

/* Returns whether a line may have this key apart from its records. */
bool record_line_has_key(const char *key);

/* What all the lines of one input have in common. */
struct record_printer {
    FILE *stream;
    char *quoted_input;
    struct labels *labels; /* This may be NULL. */
};

/* Prints the records among one item's `count` results as one line, which is never mixed with
 * another thread's. Each is under its label, if it has one. `frame` is NULL unless the input is a
 * video. */
bool records_print(const struct record_printer *printer, const uint64_t *frame,
                   const struct result_kind *kinds, const void *const *results, size_t count,
                   struct problem *problem);

#endif

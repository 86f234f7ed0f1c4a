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
    bool is_nullable; /* The step when may skip it. */
};

/* Returns whether a line may have this key apart from its records. */
bool record_line_has_key(const char *key);

/* Returns whether only the lines of a coded video may have this key. */
bool record_video_line_has_key(const char *key);

/* What all the lines of one input have in common. */
struct record_printer {
    FILE *stream;
    char *quoted_input;
    struct labels *labels; /* This may be NULL. */
};

/* What a line says about a video's frame. */
struct line_frame {
    uint64_t number;
    double time; /* The line has no time if this is NaN. */
    bool is_damaged;
};

/* Prints the records among one item's `count` results as one line, which is never mixed with
 * another thread's. Each is under its label, if it has one. A result that is NULL was skipped, and
 * is printed as null even if it is an array. `frame` is NULL unless the input is a video. */
bool records_print(const struct record_printer *printer, const struct line_frame *frame,
                   const struct result_kind *kinds, const void *const *results, size_t count,
                   struct problem *problem);

#endif

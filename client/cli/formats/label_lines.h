/* Reads a text that has one label on each line, with or without its number. It refuses a text in
 * which some line might not be a label, because that would shift all the labels after it. */
#ifndef CLIENT_CLI_FORMATS_LABEL_LINES_H
#define CLIENT_CLI_FORMATS_LABEL_LINES_H

#include "client/cli/errors.h"

#include <stddef.h>
#include <stdint.h>

struct label_line {
    uint64_t index;
    char *text;
};

/* Cuts up `text`, which the lines then point into. The caller frees `lines`, even after a failure.
 */
bool label_lines_parse(const char *path, char *text, struct label_line **lines, size_t *count,
                       struct problem *problem);

#endif

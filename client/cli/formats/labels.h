/* The names of classes, from the file that --labels gives. */
#ifndef CLIENT_CLI_FORMATS_LABELS_H
#define CLIENT_CLI_FORMATS_LABELS_H

#include "client/cli/errors.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct label {
    uint64_t index;
    char *quoted; /* This is a JSON string. */
};

struct labels {
    const char *path;
    struct label *entries; /* They are in the order of their indices, which may have gaps. */
    size_t count;
    atomic_bool has_missed; /* A record has had an index with no label. */
};

/* Reads the file at `labels->path`. Call labels_clear whether or not this succeeds. */
bool labels_read(struct labels *labels, struct problem *problem);
void labels_clear(struct labels *labels);

/* Returns a copy of a record's JSON with a "label" after each "index", or NULL if memory runs out.
 * An index with no label gets null, and the first such index in a run is reported. */
char *labels_insert(struct labels *labels, const char *json, const char *quoted_input);

#endif

/* Writes an input's results to its output. */
#ifndef CLIENT_CLI_FORMATS_SINK_H
#define CLIENT_CLI_FORMATS_SINK_H

#include "client/cli/errors.h"
#include "client/cli/formats/input.h"

#define SINK_KINDS "npy, y4m, pgm, ppm, pnm or raw"

enum sink_kind {
    SINK_NONE,
    SINK_NPY,
    SINK_Y4M,
    SINK_PGM,
    SINK_PPM,
    SINK_PNM, /* whichever suits */
    SINK_RAW,
};

struct sink {
    enum sink_kind kind;
    struct outfile file;
    struct cubatch_shape shape; /* of an item */
    struct array array;
    bool counts_first_axis;
    uint64_t bytes;
    uint8_t *converted; /* an item, where the file has other colours */
};

/* By a name in SINK_KINDS, or an extension without its dot. */
enum sink_kind sink_kind_named(const char *name);

/* "-" is standard output. Call sink_close whether or not this succeeds. */
bool sink_create(struct sink *sink, const char *path, enum sink_kind kind,
                 const struct input *input, const struct cubatch_shape *shape,
                 struct problem *problem);
bool sink_append(struct sink *sink, const uint8_t *data, uint64_t size, struct problem *problem);
bool sink_commit(struct sink *sink, struct problem *problem);
void sink_close(struct sink *sink);

#endif

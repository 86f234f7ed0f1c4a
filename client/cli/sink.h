/* Writes an input's results to its output file. */
#ifndef CLI_SINK_H
#define CLI_SINK_H

#include "npy.h"

#include <cubatch.h>

struct sink {
    struct outfile file;
    struct array array; /* whose first axis is counted at the end */
    uint64_t bytes;
};

/* Call sink_close whether or not this succeeds. `shape` is an item's. */
bool sink_create(struct sink *sink, const char *path, const struct cubatch_shape *shape,
                 bool is_video, struct problem *problem);
bool sink_append(struct sink *sink, const void *data, uint64_t size, struct problem *problem);
bool sink_commit(struct sink *sink, struct problem *problem);
void sink_close(struct sink *sink);

#endif

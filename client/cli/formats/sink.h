/* Writes the results of one input to its output file, or to its row of a stack. */
#ifndef CLIENT_CLI_FORMATS_SINK_H
#define CLIENT_CLI_FORMATS_SINK_H

#include "client/cli/errors.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/stack.h"

#define SINK_KINDS "npy, y4m, pgm, ppm, pnm, jpg, mjpeg or raw"

enum sink_kind {
    SINK_NONE,
    SINK_NPY,
    SINK_Y4M,
    SINK_PGM,
    SINK_PPM,
    SINK_PNM, /* This becomes PGM or PPM, whichever suits the image. */
    SINK_JPG,
    SINK_MJPEG, /* JPEG files follow each other. */
    SINK_RAW,
};

struct sink {
    enum sink_kind kind;
    bool is_series; /* It takes the frames of a video. */
    bool counts_first_axis;
    struct outfile file;
    struct cubatch_layout shape; /* This is the shape of one item. */
    char y4m_header[128];        /* This is emptied when it has been written. */
    /* With a stack, `file` is used only to gather a row whose length is not known yet. */
    struct stack *stack;
    uint64_t row;
    const char *name;
    struct array array;
    uint64_t bytes;
    uint8_t *converted; /* This holds one item, if the file needs another colour format. */
};

/* `name` is one of SINK_KINDS, or an extension without its dot. */
enum sink_kind sink_kind_named(const char *name);

/* The path "-" means standard output. Call sink_close whether or not these succeed. */
bool sink_create(struct sink *sink, const char *path, enum sink_kind kind,
                 const struct input *input, bool is_series, const struct cubatch_layout *shape,
                 struct problem *problem);
bool sink_create_row(struct sink *sink, struct stack *stack, uint64_t row,
                     const struct input *input, const struct cubatch_layout *shape,
                     struct problem *problem);
/* `data` has `count` items with this layout. It fails if a frame's shape differs from the first's,
 * and the file has no way to say so. */
bool sink_append(struct sink *sink, const struct cubatch_layout *layout, const uint8_t *data,
                 uint32_t count, struct problem *problem);
bool sink_commit(struct sink *sink, struct problem *problem);
void sink_close(struct sink *sink);

#endif

/* An input as a series of items: a video's frames, one image, or the pieces of plain data. */
#ifndef CLIENT_CLI_FORMATS_INPUT_H
#define CLIENT_CLI_FORMATS_INPUT_H

#include "client/cli/errors.h"
#include "client/cli/formats/decoder.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/pnm.h"
#include "client/cli/formats/y4m.h"

enum input_kind {
    INPUT_ANY, /* by its name, its start, and what the pipeline takes */
    INPUT_BYTES,
    INPUT_RAW,
    INPUT_Y4M,
    INPUT_PNM,
    INPUT_NPY,
    INPUT_CODED,
};

struct input_settings {
    enum input_kind kind;
    bool frames;            /* an array's first axis is time, and a file of images is a video */
    struct cubatch_job raw; /* the size of raw frames, and their format unless the name gives it */
    /* What the pipeline does with plain data. */
    bool takes_bytes;
    bool needs_floats;
    bool needs_whole;
};

struct input {
    struct source source;
    struct decoder decoder;
    enum input_kind kind;
    bool is_video;
    bool in_pieces;
    struct cubatch_job job; /* the format and size of every item */
    uint64_t item_bytes;    /* the most that one can have */
    uint64_t items_max;     /* or UINT64_MAX if that is not known */
    uint64_t items_read;
    char rate[Y4M_RATE_BYTES];
    struct pnm pnm;
    struct array array;
    uint64_t array_read; /* bytes */
    uint8_t *loaded;     /* all of an array that had to be transposed */
};

/* Call input_close whether or not these succeed. The second is for an open `source`. */
bool input_open(struct input *input, const char *path, const struct input_settings *settings,
                struct problem *problem);
bool input_begin(struct input *input, const char *path, const struct input_settings *settings,
                 struct problem *problem);
void input_close(struct input *input);

/* Reads the next item into `item_bytes` at `data`, which need be there only if `items_max` is not
 * 0. `got` is false at the end. Plain data gives at least one piece, which may be empty. */
bool input_read(struct input *input, void *data, uint64_t *size, bool *got,
                struct problem *problem);

#endif

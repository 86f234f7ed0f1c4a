/* An input as a series of items: a video's frames, or the pieces of a file of plain bytes. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "source.h"

#include <cubatch.h>

struct input {
    struct source source;
    bool is_video;
    struct cubatch_job job; /* the format and size of every item */
    uint64_t item_bytes;    /* the most that one can have */
    uint64_t items_read;
};

/* Call input_close whether or not this succeeds. */
bool input_open(struct input *input, const char *path, struct problem *problem);
void input_close(struct input *input);

/* Makes plain bytes one item, for a step that cannot take pieces. */
bool input_take_whole(struct input *input, struct problem *problem);

/* Reads the next item into `item_bytes` at `data`. `got` is false at the end. Plain bytes give at
 * least one piece, which may be empty. */
bool input_read(struct input *input, void *data, uint64_t *size, bool *got,
                struct problem *problem);

/* The most items that the input can have, or UINT64_MAX if that is not known. */
uint64_t input_items_at_most(const struct input *input);

#endif

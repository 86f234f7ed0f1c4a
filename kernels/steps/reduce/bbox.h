/* bbox: how many pixels are not 0, and the rectangle round them. */
#ifndef KERNELS_STEPS_REDUCE_BBOX_H
#define KERNELS_STEPS_REDUCE_BBOX_H

#include "kernels/backend/op.h"

#define BBOX_TILE_PIXELS 8192U

/* The record's fields. */
enum {
    BBOX_NONZERO,
    BBOX_X,
    BBOX_Y,
    BBOX_WIDTH,
    BBOX_HEIGHT,
    BBOX_FIELDS
};

/* The partial record. The count adds up, and the others keep their greatest, so the near edges are
 * held as complements. */
enum {
    BBOX_WORD_COUNT,
    BBOX_WORD_LEFT,
    BBOX_WORD_TOP,
    BBOX_WORD_RIGHT,
    BBOX_WORD_BOTTOM,
    BBOX_WORDS,
    BBOX_PARTIAL_WORDS = 8
};

struct bbox_op {
    struct pixel_op pixels; /* with the input's size; its output is the partial record */
    uint64_t totals[BBOX_WORDS];
    uint64_t tiles_done;
};

SHARED_CODE uint64_t bbox_join(unsigned word, uint64_t a, uint64_t b)
{
    return word == BBOX_WORD_COUNT ? a + b : a > b ? a : b;
}

SHARED_CODE void bbox_add_pixel(uint64_t words[BBOX_WORDS], uint32_t x, uint32_t y)
{
    const uint32_t own[BBOX_WORDS] = {1, ~x, ~y, x, y};

    for (unsigned word = 0; word < BBOX_WORDS; word++)
        words[word] = bbox_join(word, words[word], own[word]);
}

extern const struct cuda_code bbox_cuda;

#endif

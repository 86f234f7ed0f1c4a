/* top: the K greatest of an item's elements, with their indices.
 *
 * No two elements are equal in rank, because a tie goes to the lower index. So the result is the
 * same however an item is cut into tiles and pieces.
 */
#ifndef KERNELS_STEPS_REDUCE_TOP_H
#define KERNELS_STEPS_REDUCE_TOP_H

#include "kernels/steps/element.h"

#include <math.h>

#define TOP_ROWS_MAX 100U

/* An op has few tiles, because they take turns to add their rows to its total. */
#define TOP_TILES_MAX 64U
#define TOP_TILE_ELEMENTS_MIN 32768U

enum top_option {
    TOP_COUNT,
};

struct top_row {
    uint64_t index;
    uint64_t key; /* See top_key. */
};

/* The partial record. The rows are in order, best first, and the unused ones are zeros. */
struct top_partial {
    uint64_t element_count;
    uint64_t wanted; /* K */
    uint64_t row_count;
    uint64_t unused[5];
    struct top_row rows[TOP_ROWS_MAX];
};

#define TOP_PARTIAL_WORDS (sizeof(struct top_partial) / sizeof(uint64_t))

struct top_task {
    struct reduce_op item;
    uint64_t element_count;
    uint64_t tile_elements;
    uint32_t type;
    uint32_t wanted;
};

struct top_op {
    struct top_task task;
    /* The GPU gathers an item of several tiles here. Only the first `row_count` rows are set. */
    uint64_t lock;
    uint64_t tiles_done;
    uint64_t row_count;
    struct top_row rows[TOP_ROWS_MAX];
};

#define TOP_SIGN (UINT64_C(1) << 63)

/* A key is an unsigned number with the same order as the value. Both zeros have one key, and NaN
 * has the key 0, which is below all others. */
SHARED_CODE uint64_t top_key(double value)
{
    uint64_t bits = 0;

    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0 : value < 0 ? ~bits : bits | TOP_SIGN;
}

SHARED_CODE int top_precedes(struct top_row a, struct top_row b)
{
    return a.key > b.key || (a.key == b.key && a.index < b.index);
}

/* For the CPU. Puts a row in its place, if it is among the best so far. */
static inline void top_insert(struct top_row *rows, uint64_t *count, uint64_t wanted,
                              struct top_row row)
{
    if (*count < wanted)
        ++*count;
    else if (!top_precedes(row, rows[*count - 1]))
        return;

    uint64_t at = *count - 1;
    for (; at && top_precedes(row, rows[at - 1]); at--)
        rows[at] = rows[at - 1];
    rows[at] = row;
}

extern const struct cuda_code top_cuda;

#endif

/* stats: the count, extremes, sum and runs of an item's bytes. */
#ifndef KERNELS_STEPS_STATS_H
#define KERNELS_STEPS_STATS_H

#include "kernels/op.h"
#include "proto/format.h"

#define STATS_TILE_BYTES 16384U

/* The partial record is the record's fields, then the end bytes, which decide whether a run
 * crosses a seam. It fills one cache line, which the GPU writes whole. */
enum {
    STATS_FIRST_BYTE = STATS_FIELDS,
    STATS_LAST_BYTE,
    STATS_PARTIAL_WORDS = 8
};

/* Totals of part of an item. A change is a byte that differs from the one before it. */
struct stats_totals {
    uint64_t sum;
    uint64_t changes;
    uint32_t min;
    uint32_t max;
};

struct stats_op {
    struct reduce_op item;
    /* Where the GPU gathers an item of several tiles. */
    struct stats_totals totals;
    uint64_t tiles_done;
};

/* For the words that are a byte of the item; 0 for the others. */
SHARED_CODE uint8_t stats_end_byte(const uint8_t *item, uint64_t size, unsigned word)
{
    if (size == 0 || (word != STATS_FIRST_BYTE && word != STATS_LAST_BYTE))
        return 0;
    return item[word == STATS_FIRST_BYTE ? 0 : size - 1];
}

/* An empty item's words are all 0. */
SHARED_CODE uint64_t stats_word(const struct stats_totals *totals, uint64_t size, uint8_t end_byte,
                                unsigned word)
{
    if (size == 0)
        return 0;
    return word == STATS_COUNT  ? size
           : word == STATS_MIN  ? totals->min
           : word == STATS_MAX  ? totals->max
           : word == STATS_SUM  ? totals->sum
           : word == STATS_RUNS ? totals->changes + 1
                                : end_byte;
}

#endif

/* stats: the count, extremes, sum and runs of an item's bytes. */
#ifndef KERNELS_STEPS_REDUCE_STATS_H
#define KERNELS_STEPS_REDUCE_STATS_H

#include "kernels/backend/op.h"

#define STATS_TILE_BYTES 16384U

/* The partial record is the record's fields, then the end bytes, which decide whether a run
 * continues in the next piece. It fills one cache line, which the GPU writes whole. */
enum {
    STATS_COUNT,
    STATS_MIN,
    STATS_MAX,
    STATS_SUM,
    STATS_RUNS,
    STATS_FIELDS,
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

/* An empty item's words are all 0. */
static inline void stats_write(uint64_t *partial, const struct stats_totals *totals, uint64_t size,
                               uint8_t first, uint8_t last)
{
    partial[STATS_COUNT] = size;
    partial[STATS_MIN] = size ? totals->min : 0;
    partial[STATS_MAX] = totals->max;
    partial[STATS_SUM] = totals->sum;
    partial[STATS_RUNS] = totals->changes + (size > 0);
    partial[STATS_FIRST_BYTE] = first;
    partial[STATS_LAST_BYTE] = last;
    partial[STATS_PARTIAL_WORDS - 1] = 0;
}

extern const struct cuda_code stats_cuda;

#endif

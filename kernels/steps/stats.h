/* stats: the count, extremes, sum and runs of an item's bytes. */
#ifndef KERNELS_STEPS_STATS_H
#define KERNELS_STEPS_STATS_H

#include "kernels/op.h"
#include "proto/format.h"

#define STATS_TILE_BYTES 16384U

/* Totals of part of an item. A change is a byte that differs from the one before it. */
struct stats_totals {
    uint64_t sum;
    uint64_t changes;
    uint32_t min;
    uint32_t max;
};

struct stats_op {
    struct op_header header;
    const uint8_t *in;
    uint64_t size;
    uint64_t *record;
    /* Where the GPU gathers an item of several tiles. */
    struct stats_totals totals;
    uint64_t tiles_done;
};

SHARED_CODE uint64_t stats_tiles(uint64_t size)
{
    return size ? (size - 1) / STATS_TILE_BYTES + 1 : 1;
}

/* An empty item's fields are all 0. */
SHARED_CODE uint64_t stats_field(const struct stats_totals *totals, uint64_t size, unsigned field)
{
    if (size == 0)
        return 0;
    return field == STATS_COUNT  ? size
           : field == STATS_MIN  ? totals->min
           : field == STATS_MAX  ? totals->max
           : field == STATS_SUM  ? totals->sum
           : field == STATS_RUNS ? totals->changes + 1
                                 : 0;
}

#endif

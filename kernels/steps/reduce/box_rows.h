/* What `boxes` and `detect` share. Each gives a list of boxes in the source picture.
 *
 * Their partial record is the record itself: a count, and then the rows. A kernel writes only the
 * rows that count, and only in the last portion of an item. */
#ifndef KERNELS_STEPS_REDUCE_BOX_ROWS_H
#define KERNELS_STEPS_REDUCE_BOX_ROWS_H

#include "kernels/backend/op.h"
#include "proto/format.h"

#include <string.h>

#define BOX_PARTIAL_WORDS(rows_max, row_words) (((rows_max) * (row_words) + 8) / 8 * 8)

/* The edges of a box. Index 0 is across, and 1 is down. */
struct box_edges {
    double low[2];
    double high[2];
};

struct source_map {
    double transform[2][3];
    double sides[2]; /* They are 0 if there is no source picture. */
};

static inline struct source_map source_map_of(const struct shape *shape)
{
    struct source_map map = {{{1, 0, 0}, {0, 1, 0}},
                             {(double)shape->source.width, (double)shape->source.height}};

    if (shape->source.width)
        memcpy(map.transform, shape->to_source, sizeof map.transform);
    return map;
}

SHARED_CODE double box_least(double a, double b)
{
    return a < b ? a : b;
}

SHARED_CODE double box_greatest(double a, double b)
{
    return a > b ? a : b;
}

/* Gives the box that lies round the same area of the source picture, clipped to that picture. */
SHARED_CODE struct box_edges box_in_source(const struct source_map *map, struct box_edges box)
{
    struct box_edges mapped = box;

    for (unsigned axis = 0; axis < 2; axis++) {
        const double *row = map->transform[axis];
        const double side = map->sides[axis];
        double low = row[2];
        double high = row[2];

        for (unsigned from = 0; from < 2; from++) {
            low += box_least(row[from] * box.low[from], row[from] * box.high[from]);
            high += box_greatest(row[from] * box.low[from], row[from] * box.high[from]);
        }
        mapped.low[axis] = side > 0 ? box_least(box_greatest(low, 0), side) : low;
        mapped.high[axis] = side > 0 ? box_least(box_greatest(high, 0), side) : high;
    }
    return mapped;
}

/* Copies the count and its rows, and returns the number of words that they have. */
static inline uint64_t box_rows_copy(uint64_t *to, const uint64_t *from, uint64_t rows_max,
                                     uint64_t row_words)
{
    to[0] = min_u64(from[0], rows_max);
    memcpy(to + 1, from + 1, to[0] * row_words * sizeof *to);
    return 1 + to[0] * row_words;
}

static inline void box_rows_finish(uint64_t *record, const uint64_t *partial, uint64_t rows_max,
                                   uint64_t row_words)
{
    const uint64_t copied = box_rows_copy(record, partial, rows_max, row_words);

    memset(record + copied, 0, (1 + rows_max * row_words - copied) * sizeof *record);
}

#endif

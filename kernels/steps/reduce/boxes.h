/* boxes: the largest of a gray picture's connected components. components.h has the first four
 * passes, and the last one ranks the components that they have listed. */
#ifndef KERNELS_STEPS_REDUCE_BOXES_H
#define KERNELS_STEPS_REDUCE_BOXES_H

#include "kernels/steps/passes.h"
#include "kernels/steps/reduce/box_rows.h"
#include "kernels/steps/reduce/components.h"
#include "kernels/steps/reduce/top.h"

#define BOXES_ROWS_MAX 256U
#define BOXES_ROW_WORDS 5U
#define BOXES_TILE_CELLS 256U
#define BOXES_PIXELS_MAX (1U << 30)

enum boxes_option {
    BOXES_MIN,
    BOXES_MAX,
};

enum boxes_pass {
    BOXES_START,
    BOXES_JOIN,
    BOXES_MEASURE,
    BOXES_LIST,
    BOXES_RANK,
    BOXES_PASSES
};

/* The largest components so far, in order. A row's index is its root, and its key is its area. */
struct boxes_ranking {
    uint32_t root_count;
    uint32_t row_count;
    struct top_row rows[BOXES_ROWS_MAX];
};

struct boxes_op {
    struct op_header header;
    struct components components;
    struct pass_part cells[BOXES_RANK]; /* for each of the passes before that one */
    struct pass_part rank_units;
    struct source_map map;
    struct boxes_ranking *ranking; /* in the workspace */
    uint64_t *partial;
    uint64_t wanted;
};

SHARED_CODE struct top_row boxes_listed(const struct boxes_op *op, uint32_t index)
{
    const uint32_t root = op->components.roots[index];
    const struct top_row row = {root, op->components.extents[root].area};

    return row;
}

/* The box is rounded outwards to whole pixels of the source. An edge that misses a whole number
 * only through the rounding of the transform stays at that number. */
SHARED_CODE void boxes_write_row(const struct boxes_op *op, uint32_t place, struct top_row row)
{
    const double slack = 1e-6;
    const struct extent extent = op->components.extents[row.index];
    const struct box_edges own = {{(double)extent.left, (double)extent.top},
                                  {extent.right + 1.0, extent.bottom + 1.0}};
    const struct box_edges box = box_in_source(&op->map, own);
    uint64_t *words = op->partial + 1 + (uint64_t)place * BOXES_ROW_WORDS;

    for (unsigned axis = 0; axis < 2; axis++) {
        const uint64_t low = (uint64_t)(box.low[axis] + slack);
        const uint64_t high = (uint64_t)(box.high[axis] + (1 - slack));

        words[axis] = low;
        words[2 + axis] = high > low ? high - low : 0;
    }
    words[4] = extent.area;
}

extern const struct cuda_code boxes_cuda;

#endif

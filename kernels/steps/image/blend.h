/* Runs every resize on the CPU that area.h does not. It works on a strip of columns at a time, and
 * works out each tap once. An input row is mixed across, and kept while output rows need it. */
#ifndef KERNELS_STEPS_IMAGE_BLEND_H
#define KERNELS_STEPS_IMAGE_BLEND_H

#include "kernels/steps/image/colour_rows.h"
#include "kernels/steps/image/resize.h"

struct blend {
    const struct resize_op *op;
    /* Fetches the pixels of input row `y` that `columns` lists. */
    void (*pick)(const struct blend *blend, struct colour_row *row, uint32_t y,
                 const uint32_t *columns, size_t count);
    /* Takes the output's pixels from column `x` of row `y`. */
    void (*store)(const struct blend *blend, const struct colour_row *row, uint32_t x, uint32_t y,
                  size_t count);
};

void blend_run(const struct blend *blend);

#endif

/* convert to colour on the CPU, part of a row at a time, with each colour in an array of its own.
 */
#ifndef KERNELS_STEPS_IMAGE_COLOUR_ROWS_H
#define KERNELS_STEPS_IMAGE_COLOUR_ROWS_H

#include "kernels/steps/image/convert.h"

#include <stddef.h>

#define COLOUR_ROW_PIXELS 1024U

/* Red, green and blue; or on the way to those, Y, U and V. */
struct colour_row {
    uint8_t of[3][COLOUR_ROW_PIXELS];
};

/* Converts the pixels of input row `y` that `columns` lists. */
void colour_row_pick(struct colour_row *row, const struct convert_op *op, uint32_t y,
                     const uint32_t *columns, size_t count);

/* The same for those from an even column, `start`. */
void colour_row_read(struct colour_row *row, const struct convert_op *op, uint32_t y,
                     uint32_t start, size_t count);

/* As RGB if `red` is 0, and as BGR if it is 2. */
void colour_row_write(const struct colour_row *row, unsigned red, uint8_t *out, size_t count);

#endif

/* The rows of a plane that a resize reads. One that shrinks much leaves most of them unread. */
#ifndef KERNELS_BACKEND_ROWS_H
#define KERNELS_BACKEND_ROWS_H

#include "kernels/backend/taps.h"

#define NO_ROW UINT32_MAX
/* Both addresses, both pitches and the length of the rows must be multiples of this. */
#define ROWS_ALIGNMENT 16U

struct row_choice {
    struct resize_axis down;
    uint32_t method;
    uint32_t count; /* of the output's rows */
    uint32_t shift; /* log2 of the image's rows to one of the plane's */
    uint32_t first; /* of the output's rows */
};

/* Output row `first` + i has picks 2i and 2i + 1. The second is NO_ROW if it makes no difference.
 */
SHARED_CODE uint32_t row_choice_pick(const struct row_choice *choice, uint32_t pick)
{
    const struct resize_tap tap =
        resize_tap_at(&choice->down, choice->method, choice->first + pick / 2);
    const uint32_t first = tap.first >> choice->shift;
    const uint32_t second = tap.second >> choice->shift;

    return pick % 2 == 0 ? first : tap.second_weight && second != first ? second : NO_ROW;
}

/* Whether at most about three quarters of the plane are picked. A plain copy is faster for more. */
SHARED_CODE int row_choice_pays(const struct row_choice *choice)
{
    const uint64_t halves = choice->method == RESIZE_NEAREST ? 2 : choice->shift ? 3 : 4;

    return 2 * halves * choice->count <= 3 * (uint64_t)(choice->down.length >> choice->shift);
}

#endif

/* A serial step may work in passes, each of which needs all of the one before. On the GPU, each
 * pass is a launch. The step counts PASS_UNITS units for each, so a long item can be cut anywhere.
 */
#ifndef KERNELS_STEPS_PASSES_H
#define KERNELS_STEPS_PASSES_H

#include "kernels/backend/op.h"

#define PASS_UNITS 4096U

/* From `first` to before `end`. It is empty if they are equal. */
struct pass_part {
    uint32_t first;
    uint32_t end;
};

/* Turns a part that is given in units into the same share of `count` things. */
SHARED_CODE struct pass_part pass_share(struct pass_part units, uint64_t count)
{
    const struct pass_part share = {(uint32_t)(count * units.first / PASS_UNITS),
                                    (uint32_t)(count * units.end / PASS_UNITS)};

    return share;
}

SHARED_CODE int pass_is_ended_by(struct pass_part units)
{
    return units.first < units.end && units.end == PASS_UNITS;
}

#endif

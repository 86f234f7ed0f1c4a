/* Pairs of steps that one op can do, which saves writing and reading the picture between them. A
 * pair's options are those of its steps, one after the other. */
#ifndef KERNELS_STEPS_IMAGE_PAIRS_H
#define KERNELS_STEPS_IMAGE_PAIRS_H

#include "kernels/steps/step.h"

struct step_pair {
    const struct step_kind *first;
    const struct step_kind *second;
    const struct step_kind *joined;
    enum step_id id; /* of the step whose op it has, and whose launches it shares */
};

/* It ends with a row of NULLs. */
extern const struct step_pair step_pairs[];

#endif

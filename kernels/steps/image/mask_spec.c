#include "kernels/steps/image/mask.h"

#include "kernels/steps/spec.h"

const struct step_spec mask_spec = {
    .name = "mask",
    .summary = "zeroes a polygon, or with keep, all but the polygon",
    .options =
        {
            [MASK_POLYGON] = {"polygon", "X/Y/X/Y/X/Y...", OPTION_POINTS,
                              OPTION_REQUIRED | OPTION_PER_JOB, .least = 3, .most = MASK_EDGES_MAX},
            [MASK_KEEP] = {"keep", NULL, OPTION_CHOICE, .choices = CHOICES("keep")},
        },
};

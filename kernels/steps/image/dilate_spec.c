#include "kernels/steps/image/window.h"

#include "kernels/steps/spec.h"

const struct step_spec dilate_spec = {
    .name = "dilate",
    .summary = "the greatest of K x K pixels",
    .options =
        {
            [WINDOW_SIDE] = {"side", "K", OPTION_INTEGER, OPTION_REQUIRED | OPTION_PER_JOB,
                             .least = 1, .most = WINDOW_SIDE_MAX},
        },
};

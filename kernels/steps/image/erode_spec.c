#include "kernels/steps/image/window.h"

#include "kernels/steps/spec.h"

const struct step_spec erode_spec = {
    .name = "erode",
    .summary = "the least of K x K pixels",
    .options =
        {
            [WINDOW_SIDE] = {"side", "K", OPTION_INTEGER, OPTION_REQUIRED | OPTION_PER_JOB,
                             .least = 1, .most = WINDOW_SIDE_MAX},
        },
};

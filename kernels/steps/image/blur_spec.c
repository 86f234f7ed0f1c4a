#include "kernels/steps/image/window.h"

#include "kernels/steps/spec.h"

const struct step_spec blur_spec = {
    .name = "blur",
    .summary = "Gaussian blur over K x K pixels; K is odd",
    .options =
        {
            [WINDOW_SIDE] = {"side", "K", OPTION_INTEGER,
                             OPTION_REQUIRED | OPTION_PER_JOB | OPTION_ODD, .least = 1,
                             .most = WINDOW_SIDE_MAX},
            [WINDOW_SIGMA] = {"sigma", "S", OPTION_NUMBER, OPTION_KEYED | OPTION_PER_JOB,
                              .most = 1e6},
        },
};

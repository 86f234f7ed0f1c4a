#include "kernels/steps/spec.h"

const struct step_spec random_flip_spec = {
    .name = "random_flip",
    .summary = "mirrors an image left to right, with probability P",
    .options =
        {
            {"probability", "P", OPTION_NUMBER, OPTION_PER_JOB, "0.5", .most = 1},
        },
};

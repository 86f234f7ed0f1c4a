#include "kernels/steps/spec.h"

const struct step_spec background_spec = {
    .name = "background",
    .summary = "the absolute difference from a running average",
    .options =
        {
            {"weight", "ALPHA", OPTION_NUMBER, OPTION_REQUIRED | OPTION_PER_JOB, .most = 1},
        },
};

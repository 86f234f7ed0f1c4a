#include "kernels/steps/spec.h"

const struct step_spec threshold_spec = {
    .name = "threshold",
    .summary = "255 where a sample is above T, and otherwise 0",
    .options =
        {
            {"level", "T", OPTION_NUMBER, OPTION_REQUIRED | OPTION_PER_JOB, .most = UINT8_MAX},
        },
};

#include "kernels/steps/array/array.h"

#include "kernels/steps/spec.h"

const struct step_spec scale_spec = {
    .name = "scale",
    .summary = "x * A + B, on float32",
    .options =
        {
            [SCALE_FACTOR] = {"factor", "A", OPTION_FLOAT32,
                              .flags = OPTION_REQUIRED | OPTION_PER_JOB},
            /* Adding -0 changes no number, not even -0. */
            [SCALE_OFFSET] = {"offset", "B", OPTION_FLOAT32, OPTION_PER_JOB, .default_text = "-0"},
        },
};

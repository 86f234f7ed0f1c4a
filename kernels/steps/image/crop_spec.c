#include "kernels/steps/spec.h"

const struct step_spec crop_spec = {
    .name = "crop",
    .summary = "cuts out a rectangle, from the middle if no corner is given",
    .options =
        {
            {"rectangle", "WxH[+X+Y]", OPTION_RECTANGLE, .flags = OPTION_REQUIRED | OPTION_PER_JOB},
        },
};

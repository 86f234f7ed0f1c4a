#include "kernels/steps/spec.h"

const struct step_spec flip_spec = {
    .name = "flip",
    .summary = "mirrors an image left to right (h), top to bottom (v), or both",
    .options =
        {
            {"direction", NULL, OPTION_CHOICE, OPTION_REQUIRED | OPTION_PER_JOB,
             .choices = CHOICES("none", "h", "v", "hv")},
        },
};

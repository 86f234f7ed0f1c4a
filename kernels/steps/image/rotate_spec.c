#include "kernels/steps/spec.h"

const struct step_spec rotate_spec = {
    .name = "rotate",
    .summary = "turns an image clockwise",
    .options =
        {
            {"angle", NULL, OPTION_CHOICE, OPTION_REQUIRED | OPTION_PER_JOB | OPTION_TURNS,
             .choices = CHOICES("0", "90", "180", "270")},
        },
};

#include "kernels/steps/spec.h"

const struct step_spec convert_spec = {
    .name = "convert",
    .summary = "changes the format; YUV needs it before other image steps",
    .options =
        {
            {"format", NULL, OPTION_CHOICE, OPTION_REQUIRED,
             .choices = CHOICES("rgb", "bgr", "gray")},
        },
};

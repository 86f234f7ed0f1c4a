#include "kernels/steps/image/resize.h"

#include "kernels/steps/spec.h"

const struct step_spec resize_spec = {
    .name = "resize",
    .summary = "scales an image to a size, or until its shorter side is N",
    .options =
        {
            [RESIZE_SIZE] = {"size", "WxH|N", OPTION_SIZE_OR_SIDE,
                             .flags = OPTION_REQUIRED | OPTION_PER_JOB},
            /* The first three choices are in the order of enum resize_method. */
            [RESIZE_METHOD] = {"method", NULL, OPTION_CHOICE, OPTION_PER_JOB, "linear",
                               .choices =
                                   CHOICES("linear", "nearest", "area", "antialias", "cubic")},
            [RESIZE_ANTIALIAS] = {"antialias", NULL, OPTION_CHOICE,
                                  .choices = CHOICES("antialias")},
        },
};

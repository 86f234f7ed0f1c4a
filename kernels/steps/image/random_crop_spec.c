#include "kernels/steps/image/random_crop.h"

#include "kernels/steps/spec.h"

const struct step_spec random_crop_spec = {
    .name = "random_crop",
    .summary = "cuts out a random rectangle, and scales it to a size",
    .options =
        {
            [RANDOM_CROP_SIZE] = {"size", "WxH", OPTION_SIZE,
                                  .flags = OPTION_REQUIRED | OPTION_PER_JOB},
            /* The choices are in the order of enum antialias_filter. */
            [RANDOM_CROP_METHOD] = {"method", NULL, OPTION_CHOICE, OPTION_PER_JOB, "linear",
                                    .choices = CHOICES("linear", "cubic", "nearest")},
            [RANDOM_CROP_SCALE] = {"scale", "MIN/MAX", OPTION_INTERVAL,
                                   OPTION_KEYED | OPTION_PER_JOB, "0.08/1", .most = 1000},
            [RANDOM_CROP_RATIO] = {"ratio", "MIN/MAX", OPTION_INTERVAL,
                                   OPTION_KEYED | OPTION_PER_JOB, "0.75/1.3333333333333333",
                                   .least = 0.001, .most = 1000},
        },
};

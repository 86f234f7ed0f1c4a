#include "kernels/steps/image/jitter.h"

#include "kernels/steps/spec.h"

#define FLAGS (OPTION_KEYED | OPTION_PER_JOB)

const struct step_spec jitter_spec = {
    .name = "jitter",
    .summary = "changes the colours by random amounts, in a random order",
    .options =
        {
            [JITTER_BRIGHTNESS] = {"brightness", "B", OPTION_INTERVAL, FLAGS, "0", .most = 1000},
            [JITTER_CONTRAST] = {"contrast", "C", OPTION_INTERVAL, FLAGS, "0", .most = 1000},
            [JITTER_SATURATION] = {"saturation", "S", OPTION_INTERVAL, FLAGS, "0", .most = 1000},
            [JITTER_HUE] = {"hue", "H", OPTION_INTERVAL, FLAGS, "0", .least = -0.5, .most = 0.5},
        },
};

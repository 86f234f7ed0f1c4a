#include "kernels/steps/image/letterbox.h"

#include "kernels/steps/spec.h"

const struct step_spec letterbox_spec = {
    .name = "letterbox",
    .summary = "scales to fit, keeps the aspect, and centres on pad",
    .options =
        {
            [LETTERBOX_SIZE] = {"size", "WxH", OPTION_SIZE,
                                .flags = OPTION_REQUIRED | OPTION_PER_JOB},
            [LETTERBOX_PAD] = {"pad", "114", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "114",
                               .most = UINT8_MAX},
        },
};

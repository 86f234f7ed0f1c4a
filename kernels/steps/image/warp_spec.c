#include "kernels/steps/image/warp.h"

#include "kernels/steps/spec.h"

const struct step_spec warp_spec = {
    .name = "warp",
    .summary = "moves each pixel (x, y) to (Ax + By + C, Dx + Ey + F)",
    .options =
        {
            [WARP_SIZE] = {"size", "WxH", OPTION_SIZE, .flags = OPTION_REQUIRED | OPTION_PER_JOB},
            [WARP_MATRIX] = {"matrix", "A/B/C/D/E/F", OPTION_MATRIX,
                             .flags = OPTION_REQUIRED | OPTION_KEYED | OPTION_PER_JOB},
            [WARP_PAD] = {"pad", "0", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "0",
                          .most = UINT8_MAX},
        },
};

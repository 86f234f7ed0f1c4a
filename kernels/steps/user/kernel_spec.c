#include "kernels/steps/user/kernel.h"

#include "kernels/steps/spec.h"

const struct step_spec kernel_spec = {
    .name = "kernel",
    .summary = "runs a batched kernel of your own",
    .options =
        {
            [KERNEL_NAME] = {"name", "NAME", OPTION_NAME, OPTION_REQUIRED, .most = KERNEL_NAME_MAX},
            [KERNEL_NUMBERS] = {"number", "NUMBER", OPTION_NUMBER, .flags = OPTION_PER_JOB},
            [KERNEL_NUMBERS + 1] = {"number", "NUMBER", OPTION_NUMBER, .flags = OPTION_PER_JOB},
            [KERNEL_NUMBERS + 2] = {"number", "NUMBER", OPTION_NUMBER, .flags = OPTION_PER_JOB},
            [KERNEL_NUMBERS + 3] = {"number", "NUMBER", OPTION_NUMBER, .flags = OPTION_PER_JOB},
            [KERNEL_OUT] = {"out", "BYTES", OPTION_CHOICE, OPTION_KEYED, .least = 1,
                            .most = 1024 * GIB, .choices = CHOICES("gray", "rgb", "bgr", "f32")},
            [KERNEL_SIZE] = {"size", "WxH", OPTION_SIZE, .flags = OPTION_KEYED | OPTION_PER_JOB},
            [KERNEL_BLOCKS] = {"blocks", "N", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB,
                               .least = 1, .most = KERNEL_BLOCKS_MAX},
        },
};

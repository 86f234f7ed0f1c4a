#include "kernels/steps/image/tensor.h"

#include "kernels/steps/spec.h"

const struct step_spec tensor_spec = {
    .name = "tensor",
    .summary = "a model's input, by default C x H x W floats: (v / 255 - mean) / std",
    .options =
        {
            [TENSOR_TYPE] = {"type", NULL, OPTION_CHOICE, 0, "f32",
                             .choices = CHOICES("f32", "f16", "u8")},
            [TENSOR_MEAN] = {"mean", "R/G/B", OPTION_COLOURS, OPTION_KEYED | OPTION_PER_JOB,
                             .default_text = "0"},
            [TENSOR_STD] = {"std", "R/G/B", OPTION_COLOURS,
                            OPTION_KEYED | OPTION_PER_JOB | OPTION_NONZERO, .default_text = "1"},
            [TENSOR_LAYOUT] = {"layout", NULL, OPTION_CHOICE, OPTION_KEYED, "chw",
                               .choices = CHOICES("chw", "hwc")},
            [TENSOR_SCALE] = {"scale", "S", OPTION_FLOAT32, .flags = OPTION_KEYED | OPTION_PER_JOB},
        },
};

#include "kernels/steps/spec.h"

const struct step_spec mul_spec = {
    .name = "mul",
    .summary = "multiplies by a second input, on float32",
};

#include "kernels/steps/spec.h"

const struct step_spec softmax_spec = {
    .name = "softmax",
    .summary = "float32 probabilities from floats, along the last axis",
};

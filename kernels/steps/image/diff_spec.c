#include "kernels/steps/spec.h"

const struct step_spec diff_spec = {
    .name = "diff",
    .summary = "the absolute difference from the frame before; zeros at first",
};

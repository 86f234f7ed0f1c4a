#include "kernels/steps/spec.h"

const struct step_spec add_spec = {
    .name = "add",
    .summary = "adds a second input, on float32",
};

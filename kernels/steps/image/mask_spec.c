#include "kernels/steps/spec.h"

const struct step_spec mask_spec = {.name = "mask", .summary = "to be written"};

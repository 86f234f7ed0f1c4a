#include "kernels/steps/spec.h"

const struct step_spec detect_spec = {.name = "detect", .summary = "to be written"};

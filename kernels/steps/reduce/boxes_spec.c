#include "kernels/steps/spec.h"

const struct step_spec boxes_spec = {.name = "boxes", .summary = "to be written"};

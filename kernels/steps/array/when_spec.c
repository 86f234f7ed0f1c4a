#include "kernels/steps/spec.h"

const struct step_spec when_spec = {.name = "when", .summary = "to be written"};

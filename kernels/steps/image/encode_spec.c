#include "kernels/steps/spec.h"

const struct step_spec encode_spec = {.name = "encode", .summary = "to be written"};

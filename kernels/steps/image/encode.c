#include "kernels/steps/step.h"

const struct step_kind step_encode = {.spec = &encode_spec};

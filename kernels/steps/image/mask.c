#include "kernels/steps/step.h"

const struct step_kind step_mask = {.spec = &mask_spec};

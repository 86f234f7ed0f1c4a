#include "kernels/steps/step.h"

const struct step_kind step_detect = {.spec = &detect_spec};

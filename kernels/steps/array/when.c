#include "kernels/steps/step.h"

const struct step_kind step_when = {.spec = &when_spec};

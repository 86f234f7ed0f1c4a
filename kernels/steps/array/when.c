#include "kernels/steps/step.h"

/* It makes no value, so no plan has a node for it. See kernels/pipeline/gates.h. */
const struct step_kind step_when = {.spec = &when_spec};

#include "kernels/steps/step.h"

const struct step_kind step_boxes = {.spec = &boxes_spec};

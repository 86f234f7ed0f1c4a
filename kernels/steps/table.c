#include "kernels/steps/step.h"

const struct step_kind *const step_kinds[STEP_COUNT] = {
#define X(name) [STEP_##name] = &step_##name,
    STEP_TABLE(X) X(fused) X(coarse) X(antialias) X(cubic)
#undef X
};

#include "kernels/steps/model/model.h"

#include "kernels/steps/step.h"

/* Its shape depends on the model, so a plan gets that from match.h. */
const struct step_kind step_model = {
    .spec = &model_spec, .runs_on_engine = true, .runs_model = true};

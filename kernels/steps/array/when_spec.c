#include "kernels/steps/array/when.h"

#include "kernels/steps/spec.h"

const struct step_spec when_spec = {
    .name = "when",
    .summary = "skips the rest of its chain unless the record with that label has boxes",
    .options = {[WHEN_RECORD] = {"label", "NAME", OPTION_NAME, OPTION_REQUIRED,
                                 .most = LABEL_BYTES_MAX}},
};

#include "kernels/steps/image/window.h"
#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("dilate", in, false, error);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    return window_describe(op, WINDOW_DILATE, options[WINDOW_SIDE].number, in, out);
}

const struct step_kind step_dilate = {WINDOW_STEP_FIELDS(dilate)};

#include "kernels/steps/image/window.h"
#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("erode", in, false, error);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    return window_describe(op, WINDOW_ERODE, options[WINDOW_SIDE].number, in, out);
}

const struct step_kind step_erode = {WINDOW_STEP_FIELDS(erode)};

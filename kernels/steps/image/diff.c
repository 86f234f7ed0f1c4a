#include "kernels/steps/image/diff.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("diff", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct diff_op *op = untyped;

    (void)options;
    op->before = in->state;
    op->after = out->state;
    return sample_op_describe(&op->pixels, in, out);
}

EACH_SAMPLE_ON_CPU(diff)

const struct step_kind step_diff = {
    .state_bytes = 1, .speed = {1.5F, 120}, IMAGE_STEP_FIELDS(diff)};

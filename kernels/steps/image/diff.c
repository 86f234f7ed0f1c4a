#include "kernels/steps/image/diff.h"

#include "kernels/steps/step.h"

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters;
    return step_keep_image("diff", in, out, error);
}

static uint64_t describe(void *untyped, const void *parameters, const struct view *in,
                         const struct view *out)
{
    struct diff_op *op = untyped;

    (void)parameters;
    op->before = in->state;
    op->after = out->state;
    return sample_op_describe(&op->pixels, in, out);
}

EACH_SAMPLE_ON_CPU(diff)

const struct step_kind step_diff = {
    .name = "diff", .state_bytes = 1, .parse = step_parse_nothing, IMAGE_STEP_FIELDS(diff)};

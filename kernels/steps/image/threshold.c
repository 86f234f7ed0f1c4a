#include "kernels/steps/image/threshold.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("threshold", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct threshold_op *op = untyped;

    op->level = (int32_t)options[0].number;
    return sample_op_describe(&op->pixels, in, out);
}

EACH_SAMPLE_ON_CPU(threshold)

const struct step_kind step_threshold = {.speed = {1, 100}, IMAGE_STEP_FIELDS(threshold)};

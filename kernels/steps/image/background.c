#include "kernels/steps/image/background.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("background", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct background_op *op = untyped;

    op->before = in->state;
    op->after = out->state;
    op->alpha = (float)options[0].number;
    sample_op_describe(&op->pixels, in, out);
    return pixel_op_span_tiles(&op->pixels, SHORT_SPAN_PIXELS);
}

EACH_SAMPLE_ON_CPU(background)

const struct step_kind step_background = {
    .state_bytes = sizeof(float), .speed = {4, 400}, IMAGE_STEP_FIELDS(background)};

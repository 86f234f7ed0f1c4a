#include "kernels/steps/image/background.h"

#include "kernels/steps/step.h"

static enum status parse(void *alpha, const struct step_arguments *arguments, struct error *error)
{
    if (step_check_arguments(arguments, "weight of a new frame", NULL, error))
        return error_status(error);
    return step_parse_number(arguments->items[0].value, 0, 1, false, alpha, error);
}

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters;
    return step_keep_image("background", in, out, error);
}

static uint64_t describe(void *untyped, const void *alpha, const struct view *in,
                         const struct view *out)
{
    struct background_op *op = untyped;

    op->before = in->state;
    op->after = out->state;
    op->alpha = (float)*(const double *)alpha;
    return sample_op_describe(&op->pixels, in, out);
}

EACH_SAMPLE_ON_CPU(background)

const struct step_kind step_background = {.name = "background",
                                          .state_bytes = sizeof(float),
                                          .parameters_size = sizeof(double),
                                          .parse = parse,
                                          IMAGE_STEP_FIELDS(background)};

#include "kernels/steps/image/threshold.h"

#include "kernels/steps/step.h"

static enum status parse(void *level, const struct step_arguments *arguments, struct error *error)
{
    if (step_check_arguments(arguments, "level", NULL, error))
        return error_status(error);
    return step_parse_number(arguments->items[0].value, 0, UINT8_MAX, false, level, error);
}

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters;
    return step_keep_image("threshold", in, out, error);
}

static uint64_t describe(void *untyped, const void *level, const struct view *in,
                         const struct view *out)
{
    struct threshold_op *op = untyped;

    op->level = (int32_t) * (const double *)level;
    return sample_op_describe(&op->pixels, in, out);
}

EACH_SAMPLE_ON_CPU(threshold)

const struct step_kind step_threshold = {.name = "threshold",
                                         .parameters_size = sizeof(double),
                                         .parse = parse,
                                         IMAGE_STEP_FIELDS(threshold)};

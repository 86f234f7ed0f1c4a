/* random_flip: torchvision's RandomHorizontalFlip. Its op is that of flip=h or of flip=none. */
#include "kernels/steps/image/flip.h"
#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options;
    step_forget_points(out);
    return step_require_image("random_flip", in, false, error);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct draws draws = out->draws;
    const bool flips = draws_uniform(&draws, 0, 1) < options[0].number;
    const struct option_value direction = {.choice = flips ? FLIP_ACROSS : 0};

    return step_flip.describe(op, &direction, in, out);
}

static void run_on_cpu(const void *op)
{
    step_flip.code.run_on_cpu(op);
}

const struct step_kind step_random_flip = {
    .spec = &random_flip_spec,
    .code = STEP_CODE(flip),
    .is_random = true,
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {1, 500},
    .shape = shape,
    .describe = describe,
};

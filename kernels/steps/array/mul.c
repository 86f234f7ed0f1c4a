#include "kernels/steps/array/array.h"

static enum status parse(void *parameters, const struct step_arguments *arguments,
                         struct error *error)
{
    ((struct array_parameters *)parameters)->operation = ARRAY_MUL;
    return step_parse_nothing(parameters, arguments, error);
}

const struct step_kind step_mul = {
    .name = "mul", .takes_second = true, .parse = parse, ARRAY_STEP_FIELDS};

#include "kernels/steps/array/array.h"

static enum status parse(void *parameters, const struct step_arguments *arguments,
                         struct error *error)
{
    ((struct array_parameters *)parameters)->operation = ARRAY_ADD;
    return step_parse_nothing(parameters, arguments, error);
}

const struct step_kind step_add = {
    .name = "add", .takes_second = true, .parse = parse, ARRAY_STEP_FIELDS};

#include "kernels/steps/array/array.h"

#include <stdlib.h>

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    struct array_parameters *parameters = untyped;

    /* Adding -0 changes no number, not even -0. */
    *parameters = (struct array_parameters){.operation = ARRAY_SCALE, .offset = -0.0F};
    if (arguments->count == 0)
        return failure(error, STATUS_BAD_PIPELINE, "the factor is missing");
    for (unsigned i = 0; i < arguments->count; i++) {
        const struct step_argument *argument = &arguments->items[i];
        char *end = NULL;
        const float value = (float)strtod(argument->value, &end);

        if (i > 1 || argument->key)
            return step_refuse_argument(argument, error);
        if (*end || !isfinite(value))
            return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a finite number",
                           argument->value);
        *(i ? &parameters->offset : &parameters->factor) = value;
    }
    return STATUS_OK;
}

const struct step_kind step_scale = {.name = "scale", .parse = parse, ARRAY_STEP_FIELDS};

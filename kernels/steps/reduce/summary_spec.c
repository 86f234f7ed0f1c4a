#include "kernels/steps/spec.h"

const struct step_spec summary_spec = {
    .name = "summary",
    .summary = "a record: count, min, max, sum and mean of the values, of any numeric type",
    .fields =
        FIELDS({.name = "count"}, {"min", .type = FIELD_NUMBER}, {"max", .type = FIELD_NUMBER},
               {"sum", .type = FIELD_NUMBER}, {"mean", FIELD_F64, .null_if_empty = true}),
    .record_format = FORMAT_RECORD,
};

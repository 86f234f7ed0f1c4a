#include "kernels/steps/spec.h"

const struct step_spec sum_spec = {
    .name = "sum",
    .summary = "a record: the count and exact sum of float32",
    .fields = FIELDS({.name = "count"}, {"sum", .type = FIELD_F64}),
    .record_format = FORMAT_SUM,
};

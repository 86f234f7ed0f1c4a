#include "kernels/steps/spec.h"

const struct step_spec stats_spec = {
    .name = "stats",
    .summary = "a record: count, min, max, sum and runs of the bytes",
    .fields = FIELDS({.name = "count"}, {"min", .null_if_empty = true},
                     {"max", .null_if_empty = true}, {.name = "sum"}, {.name = "runs"}),
    .record_format = FORMAT_STATS,
};

#include "kernels/steps/reduce/histogram.h"

#include "kernels/steps/spec.h"

const struct step_spec histogram_spec = {
    .name = "histogram",
    .summary = "a record: how often each byte occurs",
    .fields = FIELDS({"bins", .length = HISTOGRAM_BINS}),
    .record_format = FORMAT_HISTOGRAM,
};

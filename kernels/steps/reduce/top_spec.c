#include "kernels/steps/reduce/top.h"

#include "kernels/steps/spec.h"

const struct step_spec top_spec = {
    .name = "top",
    .summary = "a record: the index and score of the K greatest values, best first",
    .options = {[TOP_COUNT] = {"count", "K", OPTION_INTEGER, OPTION_REQUIRED | OPTION_PER_JOB,
                               .least = 1, .most = TOP_ROWS_MAX}},
    .fields = FIELDS({"top", FIELD_ROWS, TOP_ROWS_MAX,
                      .columns = FIELDS({.name = "index"}, {"score", .type = FIELD_F64})}),
    .record_format = FORMAT_RECORD,
};

#include "kernels/steps/reduce/boxes.h"

#include "kernels/steps/spec.h"

const struct step_spec boxes_spec = {
    .name = "boxes",
    .summary =
        "a record: the box and area of each patch of a gray image's set pixels, largest first",
    .options =
        {
            [BOXES_MIN] = {"min", "AREA", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "1",
                           .most = BOXES_PIXELS_MAX},
            [BOXES_MAX] = {"max", "N", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "256",
                           .least = 1, .most = BOXES_ROWS_MAX},
        },
    .fields = FIELDS({"boxes", FIELD_ROWS, BOXES_ROWS_MAX,
                      .columns = FIELDS({.name = "x"}, {.name = "y"}, {.name = "width"},
                                        {.name = "height"}, {.name = "area"})}),
    .record_format = FORMAT_RECORD,
};

#include "kernels/steps/spec.h"

const struct step_spec bbox_spec = {
    .name = "bbox",
    .summary = "a record: nonzero, x, y, width and height of a gray image's set pixels",
    .fields = FIELDS({.name = "nonzero"}, {.name = "x"}, {.name = "y"}, {.name = "width"},
                     {.name = "height"}),
    .record_format = FORMAT_BBOX,
};

#include "kernels/steps/reduce/detect.h"

#include "kernels/steps/spec.h"

const struct step_spec detect_spec = {
    .name = "detect",
    .summary = "a record: the box, score and class index of each object in a detector's output",
    .options =
        {
            [DETECT_LAYOUT] = {"layout", NULL, OPTION_CHOICE, OPTION_REQUIRED,
                               .choices = CHOICES("yolo", "yolov5", "rows", "detr")},
            [DETECT_SCORE] = {"score", "0.25", OPTION_NUMBER, OPTION_KEYED | OPTION_PER_JOB, "0.25",
                              .most = 1},
            [DETECT_IOU] = {"iou", "0.45", OPTION_NUMBER, OPTION_KEYED | OPTION_PER_JOB, "0.45",
                            .most = 1},
            [DETECT_MAX] = {"max", "100", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "100",
                            .least = 1, .most = DETECT_ROWS_MAX},
        },
    .fields = FIELDS({"boxes", FIELD_ROWS, DETECT_ROWS_MAX,
                      .columns = FIELDS({"x", .type = FIELD_F64}, {"y", .type = FIELD_F64},
                                        {"width", .type = FIELD_F64}, {"height", .type = FIELD_F64},
                                        {"score", .type = FIELD_F64}, {.name = "index"})}),
    .record_format = FORMAT_RECORD,
};

/* An option that is a list of points, written X/Y/X/Y. A long list would make every option large,
 * so the value refers to its text, which is read again when it is needed. */
#ifndef KERNELS_STEPS_POINTS_H
#define KERNELS_STEPS_POINTS_H

#include "kernels/steps/spec.h"

#define POINTS_MAX 64U

struct point {
    int32_t x;
    int32_t y;
};

/* The text lasts as long as the pipeline or the plan. Other text may follow the points in it. */
struct points {
    const char *text;
    uint32_t count;
};

/* Checks all of `text`. The spec's range is for the number of points. */
enum status points_parse(const struct option_spec *spec, const char *text, struct points *points,
                         struct error *error);

void points_read(struct points points, struct point list[POINTS_MAX]);

#endif

/* An option that is an affine transform: two rows of three numbers, written A/B/C/D/E/F. As with
 * points.h, the value refers to its text, which lasts as long as the pipeline or the plan. */
#ifndef KERNELS_STEPS_MATRIX_H
#define KERNELS_STEPS_MATRIX_H

#include "proto/util/error.h"

#define MATRIX_NUMBERS 6U

/* Accepts all of `text`, if it is a transform that has an inverse. */
enum status matrix_check(const char *text, struct error *error);

/* `text` has passed that check, but other text may follow it now. */
void matrix_read_inverse(const char *text, double inverse[MATRIX_NUMBERS]);

#endif

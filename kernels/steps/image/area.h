/* resize by area on the CPU. It gives resize_pixel's bytes, and reads each input row only once for
 * each output row that it touches. */
#ifndef KERNELS_STEPS_IMAGE_AREA_H
#define KERNELS_STEPS_IMAGE_AREA_H

#include "kernels/steps/image/resize.h"

void area_run_on_cpu(const struct resize_op *op);

#endif

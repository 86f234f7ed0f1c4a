/* Removes nodes that would only copy a picture. */
#ifndef KERNELS_PIPELINE_COPIES_H
#define KERNELS_PIPELINE_COPIES_H

#include "kernels/pipeline/plan.h"

/* Drops each `convert` to the format that its input has, if only image steps read it. Those keep
 * their rounds, so they share launches with the jobs that do convert. */
void plan_drop_copies(struct plan *plan);

#endif

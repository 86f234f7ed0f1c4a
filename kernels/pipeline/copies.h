/* Removes nodes that would only copy a picture. */
#ifndef KERNELS_PIPELINE_COPIES_H
#define KERNELS_PIPELINE_COPIES_H

#include "kernels/pipeline/plan.h"

/* Drops each `convert` to the format that its input has, if only `random_crop` reads it. A photo is
 * mostly RGB already, and copying all of it would cost more than resizing a part. */
void plan_drop_copies(struct plan *plan);

#endif

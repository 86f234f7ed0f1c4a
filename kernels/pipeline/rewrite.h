/* Changes to a plan's nodes that save work and give the same bytes. */
#ifndef KERNELS_PIPELINE_REWRITE_H
#define KERNELS_PIPELINE_REWRITE_H

#include "kernels/pipeline/plan.h"

/* The plan has one node for each step, and all of its shapes. */
void plan_rewrite(struct plan *plan);

#endif

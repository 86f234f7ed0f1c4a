/* The step `kernel`, which runs a user's batched kernel. It has no code of its own: its ops are
 * the item descriptors of proto/cubatch_kernel.h. */
#ifndef KERNELS_STEPS_USER_KERNEL_H
#define KERNELS_STEPS_USER_KERNEL_H

#include "kernels/steps/step.h"
#include "proto/cubatch_kernel.h"

/* The kernel that such a step names. */
const char *user_step_name(const void *parameters);

#endif

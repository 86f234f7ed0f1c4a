/* The step `kernel`, which runs a user's batched kernel. It has no code of its own: its ops are
 * the item descriptors of proto/cubatch_kernel.h. */
#ifndef KERNELS_USER_STEP_H
#define KERNELS_USER_STEP_H

#include "kernels/step.h"
#include "proto/cubatch_kernel.h"

/* The kernel that such a step names. */
const char *user_step_name(const void *parameters);

#endif

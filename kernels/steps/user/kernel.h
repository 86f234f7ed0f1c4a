/* The step `kernel`, which runs a user's batched kernel. It has no code of its own: its ops are
 * the item descriptors of proto/cubatch_kernel.h. */
#ifndef KERNELS_STEPS_USER_KERNEL_H
#define KERNELS_STEPS_USER_KERNEL_H

#include "proto/cubatch_kernel.h"

/* Of one item, so that a full batch stays within a grid. */
#define KERNEL_BLOCKS_MAX 65536U

enum kernel_option {
    KERNEL_NAME,
    KERNEL_NUMBERS,
    KERNEL_OUT = KERNEL_NUMBERS + CUBATCH_ITEM_ARGUMENTS,
    KERNEL_SIZE,
    KERNEL_BLOCKS,
};

#endif

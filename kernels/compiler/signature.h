/* A signature gives a compiled kernel's name, and the layout of its parameters. */
#ifndef KERNELS_COMPILER_SIGNATURE_H
#define KERNELS_COMPILER_SIGNATURE_H

#include "proto/bounds.h"
#include "proto/cubatch_kernel.h"

#include <stdbool.h>

#define SYMBOL_BYTES 2048U
#define PARAMETER_BYTES_MAX 4096U

struct signature {
    char name[KERNEL_NAME_MAX + 1]; /* as its source has it */
    uint32_t count;
    uint32_t bytes; /* of all the parameters, with the gaps between them */
    uint16_t sizes[KERNEL_ARGUMENTS_MAX];
    uint16_t offsets[KERNEL_ARGUMENTS_MAX];
};

static inline bool signature_is_batched(const struct signature *signature)
{
    return signature->count == 1 && signature->sizes[0] == sizeof(struct cubatch_batch);
}

#endif

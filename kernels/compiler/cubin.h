/* Reads a cubin, which may hold anything, without a GPU. */
#ifndef KERNELS_COMPILER_CUBIN_H
#define KERNELS_COMPILER_CUBIN_H

#include "kernels/compiler/signature.h"
#include "proto/util/error.h"

#include <stddef.h>

bool cubin_has_magic(const uint8_t *image, size_t size);

/* Checks that the file is whole, since the driver takes no size, and finds a kernel. `wanted` is
 * its name, with or without namespaces, or its symbol, or "" for the only one. */
enum status cubin_find_kernel(const uint8_t *image, size_t size, const char *wanted,
                              struct signature *signature, char symbol[SYMBOL_BYTES],
                              struct error *error);

#endif

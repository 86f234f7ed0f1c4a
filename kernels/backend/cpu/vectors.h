/* For the CPU's loops, which are plain C that the compiler vectorises. */
#ifndef KERNELS_BACKEND_CPU_VECTORS_H
#define KERNELS_BACKEND_CPU_VECTORS_H

#include <stdint.h> /* for __GLIBC__ */

/* Builds a function, with all that it calls, for AVX2 as well, and lets the loader choose. That
 * choice is made before a sanitizer has started, so those builds test the other version. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(CUBATCH_SANITIZED)
#define VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
#else
#define VECTORISED __attribute__((flatten))
#endif

#endif

#ifndef TESTS_BENCH_CUDA_CHECK_CUH
#define TESTS_BENCH_CUDA_CHECK_CUH

extern "C" {
#include "proto/util/clock.h"
#include "tests/bench/loads.h"
}

#include <cuda_runtime.h>

/* A load is a process of its own, so returning is all the cleaning up there is. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const cudaError_t result = (call);                                                         \
        if (result != cudaSuccess)                                                                 \
            return load_failed(#call, cudaGetErrorString(result));                                 \
    } while (0)

#endif

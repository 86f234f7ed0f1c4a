/* CUDA loads each kernel at its first launch, and may then wait for the kernels that are running. A
 * step must never wait for a user's kernel, so cubatch's own kernels are loaded at the start.
 * CUDA's eager mode would do that too, but it would also load gigabytes of cuDNN and cuBLAS.
 *
 * nvcc registers each kernel with the runtime before main. The linker sends those calls through
 * this file, so a new kernel needs no line here. */
#include "kernels/backend/cuda/cuda.cuh"

#include <cstdlib>

namespace
{

/* These need no constructor, which could run after the first registration. */
constexpr size_t KERNELS_LISTED_MAX = 4096;
const void *kernels[KERNELS_LISTED_MAX];
size_t kernel_count;

} // namespace

extern "C" {

using Register = void(void **, const char *, char *, const char *, int, uint3 *, uint3 *, dim3 *,
                      dim3 *, int *);
Register __real___cudaRegisterFunction;

void __wrap___cudaRegisterFunction(void **module, const char *kernel, char *device_function,
                                   const char *name, int thread_limit, uint3 *thread, uint3 *block,
                                   dim3 *block_size, dim3 *grid_size, int *warp_size)
{
    assert(kernel_count < KERNELS_LISTED_MAX);
    if (kernel_count < KERNELS_LISTED_MAX)
        kernels[kernel_count++] = kernel;
    __real___cudaRegisterFunction(module, kernel, device_function, name, thread_limit, thread,
                                  block, block_size, grid_size, warp_size);
}
}

status cuda_preload(error *error)
{
    cudaFuncAttributes unused;

    for (size_t i = 0; i < kernel_count; i++)
        if (check(cudaFuncGetAttributes(&unused, kernels[i]), "loading the kernels", error))
            return error_status(error);
    return STATUS_OK;
}

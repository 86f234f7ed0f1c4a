#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/array/array.h"

cudaError_t add_launch(const launch &work, cudaStream_t stream)
{
    return array_launch(work, stream);
}

#include "kernels/steps/array.h"
#include "kernels/tiles.cuh"

cudaError_t add_launch(const launch &work, cudaStream_t stream)
{
    return array_launch(work, stream);
}

#include "kernels/steps/array.h"
#include "kernels/tiles.cuh"

cudaError_t scale_launch(const launch &work, cudaStream_t stream)
{
    return array_launch(work, stream);
}

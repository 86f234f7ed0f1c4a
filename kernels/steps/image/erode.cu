#include "kernels/backend/cuda/tiles.cuh"

#include "kernels/steps/image/window.h"

cudaError_t erode_launch(const launch &work, cudaStream_t stream)
{
    return window_launch(work, stream);
}

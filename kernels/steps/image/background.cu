#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/background.h"

cudaError_t background_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<background_op, background_sample>(work, stream);
}

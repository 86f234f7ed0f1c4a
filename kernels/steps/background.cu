#include "kernels/steps/background.h"
#include "kernels/tiles.cuh"

cudaError_t background_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<background_op, background_sample>(work, stream);
}

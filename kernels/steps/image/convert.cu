#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/convert.h"

cudaError_t convert_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<convert_op, convert_pixel>(work, stream);
}

#include "kernels/steps/convert.h"
#include "kernels/tiles.cuh"

cudaError_t convert_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<convert_op, convert_pixel>(work, stream);
}

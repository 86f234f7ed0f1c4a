#include "kernels/steps/resize.h"
#include "kernels/tiles.cuh"

cudaError_t resize_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<resize_op, resize_pixel>(work, stream);
}

#include "kernels/steps/letterbox.h"
#include "kernels/tiles.cuh"

cudaError_t letterbox_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<letterbox_op, letterbox_pixel>(work, stream);
}

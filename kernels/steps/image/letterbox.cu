#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/letterbox.h"

cudaError_t letterbox_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<letterbox_op, letterbox_pixel>(work, stream);
}

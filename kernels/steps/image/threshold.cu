#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/threshold.h"

cudaError_t threshold_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<threshold_op, threshold_sample>(work, stream);
}

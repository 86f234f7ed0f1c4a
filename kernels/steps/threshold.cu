#include "kernels/steps/threshold.h"
#include "kernels/tiles.cuh"

cudaError_t threshold_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<threshold_op, threshold_sample>(work, stream);
}

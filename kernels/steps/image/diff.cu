#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/diff.h"

cudaError_t diff_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<diff_op, diff_sample>(work, stream);
}

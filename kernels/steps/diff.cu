#include "kernels/steps/diff.h"
#include "kernels/tiles.cuh"

cudaError_t diff_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<diff_op, diff_sample>(work, stream);
}

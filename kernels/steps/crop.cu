#include "kernels/steps/crop.h"
#include "kernels/tiles.cuh"

cudaError_t crop_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<crop_op, crop_sample>(work, stream);
}

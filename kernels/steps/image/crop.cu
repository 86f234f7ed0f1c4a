#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/crop.h"

cudaError_t crop_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<crop_op, crop_sample>(work, stream);
}

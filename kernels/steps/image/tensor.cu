#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/tensor.h"

cudaError_t tensor_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<tensor_op, tensor_pixel>(work, stream);
}

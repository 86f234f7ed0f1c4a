#include "kernels/steps/tensor.h"
#include "kernels/tiles.cuh"

cudaError_t tensor_launch(const launch &work, cudaStream_t stream)
{
    return launch_each_pixel<tensor_op, tensor_pixel>(work, stream);
}

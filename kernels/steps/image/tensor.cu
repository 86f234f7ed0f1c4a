#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/tensor.h"

const cuda_code tensor_cuda = {launch_each_pixel<tensor_op, tensor_pixel>};

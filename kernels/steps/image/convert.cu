#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/convert.h"

const cuda_code convert_cuda = {launch_each_pixel<convert_op, convert_pixel>};

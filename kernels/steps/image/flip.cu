#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/flip.h"

const cuda_code flip_cuda = {launch_each_pixel<flip_op, flip_pixel>};

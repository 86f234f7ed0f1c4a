#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/letterbox.h"

const cuda_code letterbox_cuda = {launch_each_pixel<letterbox_op, letterbox_pixel>};

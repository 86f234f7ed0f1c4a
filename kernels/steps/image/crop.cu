#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/crop.h"

const cuda_code crop_cuda = {launch_each_pixel<crop_op, crop_sample>};

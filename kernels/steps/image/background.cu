#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/background.h"

const cuda_code background_cuda = {launch_each_pixel<background_op, background_sample>};

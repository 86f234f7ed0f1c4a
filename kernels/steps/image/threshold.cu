#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/threshold.h"

const cuda_code threshold_cuda = {launch_each_pixel<threshold_op, threshold_sample>};

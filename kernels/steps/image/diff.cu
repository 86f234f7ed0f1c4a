#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/diff.h"

const cuda_code diff_cuda = {launch_each_pixel<diff_op, diff_sample>};

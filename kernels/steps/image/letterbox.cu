#include "kernels/steps/image/blend.cuh"
#include "kernels/steps/image/letterbox.h"

namespace
{

__device__ void run_tile(const letterbox_op &op, uint32_t tile)
{
    blend_tile(op.pixels, op.picture, {op.left, op.top, op.pad}, tile);
}

} // namespace

const cuda_code letterbox_cuda = {launch_each_tile<letterbox_op, run_tile>};

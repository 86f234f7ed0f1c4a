#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/crop.h"

namespace
{

__device__ void run_tile(const crop_op &op, uint32_t tile)
{
    copy_spans(op.pixels, tile);
}

} // namespace

const cuda_code crop_cuda = {launch_each_tile<crop_op, run_tile, 5>};

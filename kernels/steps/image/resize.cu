#include "kernels/steps/image/area.cuh"
#include "kernels/steps/image/blend.cuh"
#include "kernels/steps/image/small_areas.cuh"

namespace
{

__device__ void average_together(const resize_op *op, uint32_t pixel)
{
    const uint32_t x = pixel % op->pixels.width;
    const uint32_t y = op->pixels.top + pixel / op->pixels.width;
    const uint64_t sum = area_sum_together(op, x, y, 0, 1);

    if (threadIdx.x < op->channels)
        resize_output(op, x, y)[threadIdx.x] = resize_area_mean(op, sum);
}

__device__ void run_tile(const resize_op &op, uint32_t tile)
{
    if (op.method != RESIZE_AREA)
        blend_tile(op.pixels, op, {}, tile);
    else if (op.tile_a_pixel)
        average_together(&op, tile);
    else
        small_areas_tile(op, tile);
}

} // namespace

const cuda_code resize_cuda = {launch_each_tile<resize_op, run_tile>};

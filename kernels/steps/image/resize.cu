#include "kernels/steps/image/area.cuh"

namespace
{

__device__ void average_together(const resize_op *op, uint64_t pixel)
{
    const uint32_t x = static_cast<uint32_t>(pixel % op->pixels.width);
    const uint32_t y = op->pixels.top + static_cast<uint32_t>(pixel / op->pixels.width);
    const uint64_t sum = area_sum_together(op, x, y, 0, 1);

    if (threadIdx.x < op->channels)
        resize_output(op, x, y)[threadIdx.x] = resize_area_mean(op, sum);
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    resize_kernel(resize_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ resize_op op;
    const uint64_t tile = load_op(&op, ops, op_count, tile_count);

    if (op.tile_a_pixel)
        average_together(&op, tile);
    else
        compute_tile<resize_op, resize_pixel>(&op, tile);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<resize_op>(resize_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code resize_cuda = {start};

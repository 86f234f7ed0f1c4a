#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/resize.h"

namespace
{

constexpr unsigned WARPS = BLOCK_THREADS / WARP_THREADS;

/* The whole block makes one pixel. Warps take the rows in turn, and threads the columns. */
__device__ void average_together(const resize_op *op, uint64_t pixel)
{
    __shared__ uint64_t sums[3][WARPS];
    const uint32_t x = static_cast<uint32_t>(pixel % op->pixels.width);
    const uint32_t y = static_cast<uint32_t>(pixel / op->pixels.width);
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const resize_share share = {warp, WARPS, lane, WARP_THREADS};

    for (uint32_t channel = 0; channel < op->channels; channel++) {
        uint64_t sum = resize_area_sum(op, x, y, channel, &share);

        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
            sum += __shfl_down_sync(WHOLE_WARP, sum, distance);
        if (lane == 0)
            sums[channel][warp] = sum;
    }
    __syncthreads();
    if (threadIdx.x < op->channels) {
        uint64_t sum = 0;

        for (uint64_t part : sums[threadIdx.x])
            sum += part;
        resize_output(op, x, y)[threadIdx.x] = resize_area_mean(op, sum);
    }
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

#include "kernels/steps/image/area.cuh"
#include "kernels/steps/image/coarse.h"

namespace
{

__global__ void __launch_bounds__(BLOCK_THREADS)
    coarse_kernel(coarse_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ resize_op resize;
    coarse_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    const auto tile = static_cast<uint32_t>(load_op(&resize, &op->resize));
    const auto parts = static_cast<uint32_t>(op->tiles_a_pixel);
    const auto pixels = static_cast<uint32_t>(pixel_op_count(&resize.pixels));
    const uint32_t width = resize.pixels.width;
    const uint32_t top = resize.pixels.top;
    const uint32_t pixel = tile / parts;
    const uint64_t sum =
        area_sum_together(&resize, pixel % width, top + pixel / width, tile % parts, parts);

    /* An op of one tile may lie in host memory, where atomics are not safe. */
    if (pixels * parts == 1) {
        if (threadIdx.x < resize.channels)
            resize_output(&resize, 0, top)[threadIdx.x] = resize_area_mean(&resize, sum);
        return;
    }
    if (threadIdx.x < resize.channels)
        atomicAdd(atomic_word(&op->totals[pixel][threadIdx.x]), sum);
    if (!is_last_tile(&op->tiles_done, uint64_t{pixels} * parts) || threadIdx.x >= pixels)
        return;

    static_assert(COARSE_PIXELS_MAX <= BLOCK_THREADS, "a thread a pixel");
    const volatile uint64_t *totals = op->totals[threadIdx.x];
    for (uint32_t channel = 0; channel < resize.channels; channel++)
        resize_output(&resize, threadIdx.x % width, top + threadIdx.x / width)[channel] =
            resize_area_mean(&resize, totals[channel]);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<coarse_op>(coarse_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code coarse_cuda = {start};

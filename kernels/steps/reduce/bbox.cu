#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/bbox.h"

namespace
{

__device__ void join_atomically(unsigned word, uint64_t *total, uint64_t value)
{
    if (value && word == BBOX_WORD_COUNT)
        atomicAdd(atomic_word(total), value);
    else if (value)
        atomicMax(atomic_word(total), value);
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    bbox_kernel(bbox_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ pixel_op image;
    __shared__ uint64_t totals[BBOX_PARTIAL_WORDS];
    bbox_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    uint64_t own[BBOX_WORDS] = {};

    if (threadIdx.x < BBOX_PARTIAL_WORDS)
        totals[threadIdx.x] = 0;

    const uint64_t start = load_op(&image, &op->pixels) * BBOX_TILE_PIXELS;
    const uint32_t first_y = image.top + static_cast<uint32_t>(start / image.width);
    const uint32_t first_x = static_cast<uint32_t>(start % image.width);
    for (uint32_t i = first_x + threadIdx.x; i < first_x + BBOX_TILE_PIXELS; i += BLOCK_THREADS) {
        const uint32_t y = first_y + i / image.width;

        if (y < image.bottom && sample_in(&image, i % image.width, y))
            bbox_add_pixel(own, i % image.width, y);
    }
#pragma unroll
    for (unsigned word = 0; word < BBOX_WORDS; word++) {
        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
            own[word] =
                bbox_join(word, own[word], __shfl_xor_sync(WHOLE_WARP, own[word], distance));
        if (threadIdx.x % WARP_THREADS == 0)
            join_atomically(word, &totals[word], own[word]);
    }
    __syncthreads();

    const uint64_t tiles = count_tiles(pixel_op_count(&image), BBOX_TILE_PIXELS);
    uint64_t word = threadIdx.x < BBOX_PARTIAL_WORDS ? totals[threadIdx.x] : 0;
    if (tiles > 1) {
        join_atomically(threadIdx.x, &op->totals[threadIdx.x % BBOX_WORDS], word);
        if (!is_last_tile(&op->tiles_done, tiles))
            return;
        if (threadIdx.x < BBOX_WORDS)
            word = *static_cast<volatile uint64_t *>(&op->totals[threadIdx.x]);
    }
    if (threadIdx.x < BBOX_PARTIAL_WORDS)
        reinterpret_cast<uint64_t *>(image.out)[threadIdx.x] = word;
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<bbox_op>(bbox_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code bbox_cuda = {start};

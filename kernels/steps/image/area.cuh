/* A whole block sums the area under one output pixel, or a share of that area's rows. */
#ifndef KERNELS_STEPS_IMAGE_AREA_CUH
#define KERNELS_STEPS_IMAGE_AREA_CUH

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/resize.h"

/* Warps take the rows in turn, and threads the columns. The block is number `part` of the `parts`
 * that share the pixel. Thread i gets the sum of channel i. */
static inline __device__ uint64_t area_sum_together(const resize_op *op, uint32_t x, uint32_t y,
                                                    uint32_t part, uint32_t parts)
{
    __shared__ uint64_t sums[3][BLOCK_WARPS];
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const resize_share share = {part * BLOCK_WARPS + warp, parts * BLOCK_WARPS, lane, WARP_THREADS};
    uint64_t total = 0;

    for (uint32_t channel = 0; channel < op->channels; channel++) {
        uint64_t sum = resize_area_sum(op, x, y, channel, &share);

        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
            sum += __shfl_down_sync(WHOLE_WARP, sum, distance);
        if (lane == 0)
            sums[channel][warp] = sum;
    }
    __syncthreads();
    if (threadIdx.x < op->channels)
        for (uint64_t sum : sums[threadIdx.x])
            total += sum;
    return total;
}

#endif

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/sum.h"

namespace
{

__device__ uint64_t sum_tile(const uint8_t *bytes, unsigned size)
{
    /* Each thread has a column of shared memory, since registers cannot be indexed by the data. */
    __shared__ int64_t own[SUM_TALLIES][BLOCK_THREADS];
    __shared__ int64_t tallies[SUM_TALLIES];
    const unsigned count = size / sizeof(float);
    const unsigned lane = threadIdx.x % WARP_THREADS;

    for (auto &row : own)
        row[threadIdx.x] = 0;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < count; i += BLOCK_THREADS) {
        int64_t term = 0;
        const unsigned tally = sum_term(reinterpret_cast<const uint32_t *>(bytes)[i], &term);

        own[tally][threadIdx.x] += term;
    }
    __syncthreads();
    for (unsigned tally = threadIdx.x / WARP_THREADS; tally < SUM_TALLIES; tally += BLOCK_WARPS) {
        int64_t total = 0;

        for (unsigned i = lane; i < BLOCK_THREADS; i += WARP_THREADS)
            total += own[tally][i];
        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
            total += __shfl_down_sync(WHOLE_WARP, total, distance);
        if (lane == 0)
            tallies[tally] = total;
    }
    __syncthreads();
    return sum_word(tallies, count, threadIdx.x);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<sum_op>(each_tile_of_words<sum_op, SUM_TILE_BYTES, sum_tile>,
                                 work.tile_count, work, stream);
}

} // namespace

const cuda_code sum_cuda = {start};

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/histogram.h"

namespace
{

static_assert(BLOCK_THREADS == HISTOGRAM_BINS, "a thread a bin");

/* Each warp counts in bins of its own. No byte outside the tile is read. */
__device__ uint64_t count_tile(const uint8_t *bytes, unsigned size)
{
    __shared__ unsigned bins[BLOCK_WARPS][HISTOGRAM_BINS];
    unsigned *own = bins[threadIdx.x / WARP_THREADS];
    const unsigned head =
        min(static_cast<unsigned>(-reinterpret_cast<uintptr_t>(bytes) % sizeof(uint4)), size);
    const unsigned vectors = (size - head) / sizeof(uint4);
    const unsigned tail = head + vectors * sizeof(uint4);
    uint64_t count = 0;

    for (auto &set : bins)
        set[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x < head)
        atomicAdd(&own[bytes[threadIdx.x]], 1);
    if (tail + threadIdx.x < size)
        atomicAdd(&own[bytes[tail + threadIdx.x]], 1);
    for (unsigned i = threadIdx.x; i < vectors; i += BLOCK_THREADS) {
        const uint4 loaded = reinterpret_cast<const uint4 *>(bytes + head)[i];
        const unsigned words[] = {loaded.x, loaded.y, loaded.z, loaded.w};

#pragma unroll
        for (unsigned at = 0; at < sizeof loaded; at++)
            atomicAdd(&own[words[at / 4] >> at % 4 * 8 & 255], 1);
    }
    __syncthreads();
    for (auto &set : bins)
        count += set[threadIdx.x];
    return count;
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<histogram_op>(
        each_tile_of_words<histogram_op, HISTOGRAM_TILE_BYTES, count_tile>, work.tile_count, work,
        stream);
}

} // namespace

const cuda_code histogram_cuda = {start};

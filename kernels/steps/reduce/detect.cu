/* The first pass gives each anchor a thread. The second gives each item a block. */
#include "kernels/steps/reduce/detect.h"

#include "kernels/backend/cuda/tiles.cuh"

namespace
{

static_assert(DETECT_TILE_ANCHORS == BLOCK_THREADS, "a thread an anchor");

__global__ void __launch_bounds__(BLOCK_THREADS)
    read_kernel(detect_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ detect_op op;
    const uint64_t tile = load_op(&op, ops, op_count, tile_count);
    const uint64_t anchor = op.anchors.first + tile * DETECT_TILE_ANCHORS + threadIdx.x;

    if (anchor < op.anchors.end)
        detect_read_anchor(&op, static_cast<uint32_t>(anchor));
}

/* Only thread 0 writes what is kept, and a barrier lies between that and any other's reads. */
__global__ void __launch_bounds__(BLOCK_THREADS) suppress_kernel(detect_op *ops, uint64_t, uint64_t)
{
    __shared__ detect_op op;
    __shared__ uint64_t best;

    load_op(&op, ops + blockIdx.x);

    const pass_part rounds = pass_share(op.suppress_units, op.wanted);
    if (threadIdx.x == 0) {
        best = 0;
        if (op.suppress_units.first == 0)
            op.kept->count = op.kept->is_complete = 0;
    }
    __syncthreads();
    for (uint32_t round = rounds.first; round < rounds.end && !op.kept->is_complete; round++) {
        uint64_t key = detect_search(&op, threadIdx.x, BLOCK_THREADS);

        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
            key = max(key, __shfl_xor_sync(WHOLE_WARP, key, distance));
        if (threadIdx.x % WARP_THREADS == 0)
            atomicMax(atomic_word(&best), key);
        __syncthreads();
        if (threadIdx.x == 0) {
            detect_keep(op.kept, best);
            best = 0;
        }
        __syncthreads();
    }
    if (!pass_is_ended_by(op.suppress_units))
        return;
    if (threadIdx.x == 0)
        op.partial[0] = op.kept->count;
    for (uint32_t i = threadIdx.x; i < op.kept->count; i += BLOCK_THREADS)
        detect_write_row(&op, i);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    const cudaError_t result = launch_blocks<detect_op>(read_kernel, work.tile_count, work, stream);

    return result ? result : launch_blocks<detect_op>(suppress_kernel, work.op_count, work, stream);
}

} // namespace

const cuda_code detect_cuda = {start};

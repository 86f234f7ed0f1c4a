/* A block takes a tile. */
#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/summary.h"

namespace
{

static_assert(SUMMARY_TILE_BYTES / BLOCK_THREADS <= SUMMARY_WINDOW_TERMS, "a thread flushes once");

__device__ void keep_greatest(uint64_t *word, uint64_t value)
{
    for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    if (threadIdx.x % WARP_THREADS == 0)
        atomicMax(atomic_word(word), value);
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    summary_kernel(summary_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ struct Head {
        reduce_op item;
        uint64_t type;
    } head;
    __shared__ uint64_t words[SUMMARY_PARTIAL_WORDS];
    summary_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    const bool has_word = threadIdx.x < SUMMARY_PARTIAL_WORDS;
    summary_share share = {};

    static_assert(sizeof head == offsetof(summary_op, totals), "the start of the op");
    if (has_word)
        words[threadIdx.x] = 0;

    const uint64_t start = load_op(&head, reinterpret_cast<const Head *>(op)) * SUMMARY_TILE_BYTES;
    const auto count =
        static_cast<uint32_t>(min(head.item.size - start, uint64_t{SUMMARY_TILE_BYTES})) /
        element_bytes(head.type);
    summary_add_elements(&share, words, head.type, head.item.in + start, threadIdx.x, count,
                         BLOCK_THREADS);
    summary_flush(&share, words);
    keep_greatest(&words[SUMMARY_WORD_LEAST], share.least);
    keep_greatest(&words[SUMMARY_WORD_GREATEST], share.greatest);
    __syncthreads();

    const uint64_t tiles = count_tiles(head.item.size, SUMMARY_TILE_BYTES);
    uint64_t word = has_word ? summary_tile_word(words, head.type, count, threadIdx.x) : 0;
    if (tiles > 1) {
        if (word && threadIdx.x < SUMMARY_WORD_KIND)
            atomicAdd(atomic_word(&op->totals[threadIdx.x]), word);
        else if (word)
            atomicMax(atomic_word(&op->totals[threadIdx.x]), word);
        if (!is_last_tile(&op->tiles_done, tiles))
            return;
        if (has_word)
            word = *static_cast<volatile uint64_t *>(&op->totals[threadIdx.x]);
    }
    if (has_word)
        head.item.partial[threadIdx.x] = word;
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<summary_op>(summary_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code summary_cuda = {start};

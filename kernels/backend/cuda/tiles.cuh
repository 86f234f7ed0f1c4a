/* How kernels find their work in a table of ops. */
#ifndef KERNELS_BACKEND_CUDA_TILES_CUH
#define KERNELS_BACKEND_CUDA_TILES_CUH

#include "kernels/backend/op.h"

#include <cuda_runtime.h>

constexpr unsigned BLOCK_THREADS = 256;
constexpr unsigned WARP_THREADS = 32;
constexpr unsigned BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

struct persistent_code;

struct cuda_code {
    cudaError_t (*start)(const launch &work, cudaStream_t stream);
    const persistent_code *persistent = nullptr; /* See persistent.cuh. */
};

/* The index of the last op whose first tile is at most `tile`. */
template <typename Op>
__device__ uint64_t find_op(const Op *ops, uint64_t op_count, uint64_t tile_count, uint64_t tile)
{
    if (op_count == tile_count)
        return tile;
    uint64_t low = 0;
    uint64_t high = op_count;

    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        if (reinterpret_cast<const op_header *>(ops + middle)->first_tile <= tile)
            low = middle;
        else
            high = middle;
    }
    return low;
}

template <typename Op>
cudaError_t launch_blocks(void (*kernel)(Op *, uint64_t, uint64_t), uint64_t blocks,
                          const launch &work, cudaStream_t stream)
{
    launch copy = work;
    void *arguments[] = {&copy.ops, &copy.op_count, &copy.tile_count};

    if (blocks > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel),
                            dim3(static_cast<unsigned>(blocks)), dim3(BLOCK_THREADS), arguments, 0,
                            stream);
}

/* Copies the block's op to shared memory, in one coalesced read, since the table may lie across
 * the link. Returns the block's tile within the op. */
template <typename Op> __device__ uint64_t load_op(Op *op, const Op *found)
{
    constexpr unsigned words = sizeof(Op) / sizeof(uint64_t);
    static_assert(sizeof(Op) % sizeof(uint64_t) == 0 && words <= BLOCK_THREADS, "one read a word");

    if (threadIdx.x < words)
        reinterpret_cast<uint64_t *>(op)[threadIdx.x] =
            reinterpret_cast<const uint64_t *>(found)[threadIdx.x];
    __syncthreads();
    return blockIdx.x - reinterpret_cast<const op_header *>(op)->first_tile;
}

/* Finds the block's op, copies it to `part`, and returns the block's tile within it. Each step of a
 * search waits for memory. So this function first guesses that all ops have the same size, and
 * searches only if that is wrong. `part` may be only the start of an op. Then `found` says where
 * the rest is. */
template <typename Op, typename Part>
__device__ uint64_t load_op(Part *part, const Op *ops, uint64_t op_count, uint64_t tile_count,
                            const Op **found = nullptr)
{
    constexpr unsigned words = sizeof(Part) / sizeof(uint64_t);
    static_assert(sizeof(Part) % sizeof(uint64_t) == 0 && words <= BLOCK_THREADS, "a word each");
    const auto word_of = [=](uint64_t op, unsigned word) {
        return reinterpret_cast<const uint64_t *>(ops + op)[word];
    };

    if (found || threadIdx.x < words) {
        const auto count = static_cast<uint32_t>(op_count);
        const unsigned own = min(threadIdx.x, words - 1);
        uint64_t op = min(blockIdx.x / (static_cast<uint32_t>(tile_count) / count), count - 1);
        uint64_t word = word_of(op, own);

        if (op_count != tile_count) {
            const uint64_t first = word_of(op, 0);
            const uint64_t end = op + 1 < count ? word_of(op + 1, 0) : tile_count;

            if (blockIdx.x - first >= end - first) {
                op = find_op(ops, op_count, tile_count, blockIdx.x);
                word = word_of(op, own);
            }
        }
        if (threadIdx.x < words)
            reinterpret_cast<uint64_t *>(part)[own] = word;
        if (found)
            *found = ops + op;
    }
    __syncthreads();
    return blockIdx.x - reinterpret_cast<const op_header *>(part)->first_tile;
}

static inline __device__ unsigned long long *atomic_word(uint64_t *word)
{
    return reinterpret_cast<unsigned long long *>(word);
}

/* Every thread of the block calls this once it has added to the item's totals. In the block for
 * which it is true, the totals are complete. */
static inline __device__ bool is_last_tile(uint64_t *tiles_done, uint64_t tiles)
{
    /* The block's words must be visible before the count says that they are. */
    __threadfence();
    __syncthreads();

    const bool last =
        __syncthreads_or(threadIdx.x == 0 && atomicAdd(atomic_word(tiles_done), 1) == tiles - 1);
    __threadfence();
    return last;
}

/* For records whose words add up. An op has `item`, then `totals` and `tiles_done`, which start
 * as zeros. Every thread of the block calls this, thread i with the tile's word i. */
template <typename Op>
__device__ void add_up_words(Op *op, const reduce_op &item, uint64_t tiles, uint64_t word)
{
    const bool has_word = threadIdx.x < sizeof op->totals / sizeof word;

    if (tiles > 1) {
        if (has_word && word)
            atomicAdd(atomic_word(&op->totals[threadIdx.x]), word);
        if (!is_last_tile(&op->tiles_done, tiles))
            return;
        if (has_word)
            word = *static_cast<volatile uint64_t *>(&op->totals[threadIdx.x]);
    }
    if (has_word)
        item.partial[threadIdx.x] = word;
}

/* Runs such an op, with one block for each tile. `total` returns this thread's word for the tile's
 * bytes. */
template <typename Op, uint64_t tile_bytes, uint64_t (*total)(const uint8_t *, unsigned)>
__global__ void __launch_bounds__(BLOCK_THREADS)
    each_tile_of_words(Op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ reduce_op item;
    Op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    const uint64_t start = load_op(&item, &op->item) * tile_bytes;
    const uint64_t left = item.size - start;

    add_up_words(
        op, item, count_tiles(item.size, tile_bytes),
        total(item.in + start, static_cast<unsigned>(left < tile_bytes ? left : tile_bytes)));
}

constexpr unsigned ANY_BLOCKS = 0;

/* Launches one block for each tile, which calls `run` with its op in shared memory. The compiler
 * keeps to few enough registers that `blocks` of them fit one multiprocessor. With ANY_BLOCKS, the
 * compiler chooses the number of registers. */
template <typename Op, void (*run)(const Op &, uint32_t tile), unsigned blocks>
__global__ void __launch_bounds__(BLOCK_THREADS, blocks)
    each_tile(Op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ Op op;

    run(op, static_cast<uint32_t>(load_op(&op, ops, op_count, tile_count)));
}

template <typename Op, void (*run)(const Op &, uint32_t tile), unsigned blocks = 4>
cudaError_t launch_each_tile(const launch &work, cudaStream_t stream)
{
    return launch_blocks<Op>(each_tile<Op, run, blocks>, work.tile_count, work, stream);
}

#endif

/* A block takes a tile, and keeps the best rows so far in shared memory. After the first few
 * elements, most are worse than the last of those rows, and cost one comparison. */
#include "kernels/steps/reduce/ranking.cuh"

namespace
{

/* A thread has this many loads in flight. */
constexpr unsigned LOADS = 4;

using Best = Ranking<TOP_ROWS_MAX>;

__device__ void search_tile(Best &best, const top_task &task, uint64_t tile)
{
    const uint64_t start = tile * task.tile_elements;
    const uint64_t end = min(start + task.tile_elements, task.element_count);
    const uint32_t bytes = element_bytes(task.type);

    for (uint64_t first = start; first < end; first += LOADS * BLOCK_THREADS) {
        uint64_t bits[LOADS];

#pragma unroll
        for (unsigned i = 0; i < LOADS; i++)
            bits[i] = element_load(task.item.in, bytes,
                                   min(first + i * BLOCK_THREADS + threadIdx.x, end - 1));
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            const uint64_t index = first + i * BLOCK_THREADS + threadIdx.x;

            offer(best, task.wanted, index < end,
                  {index, top_key(element_value(task.type, bits[i]))});
        }
    }
}

/* Joins the block's rows with the op's, and leaves the result in both. Returns whether this was the
 * last tile. A block that holds the lock is running, and waits for no other, so it lets go soon. */
__device__ bool join_tiles(Best &best, unsigned wanted, top_op *op, uint64_t tiles)
{
    volatile top_op *total = op;
    volatile top_row *own = total->rows + min(threadIdx.x, TOP_ROWS_MAX - 1);

    if (threadIdx.x == 0) {
        while (atomicCAS(atomic_word(&op->lock), 0, 1) != 0)
            continue;
        __threadfence();
    }
    __syncthreads();

    const uint64_t tiles_done = total->tiles_done + 1;
    const bool has_row = threadIdx.x < total->row_count;
    /* The barrier in this call keeps those reads before the writes below. */
    offer(best, wanted, has_row, has_row ? top_row{own->index, own->key} : top_row{});
    if (threadIdx.x < best.count) {
        own->index = best.rows[threadIdx.x].index;
        own->key = best.rows[threadIdx.x].key;
    }
    if (threadIdx.x == 0) {
        total->row_count = best.count;
        total->tiles_done = tiles_done;
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicExch(atomic_word(&op->lock), 0);
    }
    return tiles_done == tiles;
}

__device__ uint64_t partial_word(const Best &best, const top_task &task, unsigned word)
{
    const size_t offset = word * sizeof(uint64_t);

    if (offset < offsetof(top_partial, rows))
        return offset == offsetof(top_partial, element_count) ? task.element_count
               : offset == offsetof(top_partial, wanted)      ? task.wanted
               : offset == offsetof(top_partial, row_count)   ? best.count
                                                              : 0;

    const size_t row = (offset - offsetof(top_partial, rows)) / sizeof(top_row);
    return row >= best.count ? 0 : word % 2 ? best.rows[row].key : best.rows[row].index;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    top_kernel(top_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ top_task task;
    __shared__ Best best;
    top_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);

    if (threadIdx.x == 0)
        best.count = 0;

    const uint64_t tile = load_op(&task, &op->task);
    const uint64_t tiles = count_tiles(task.element_count, task.tile_elements);

    search_tile(best, task, tile);
    /* An op of one tile may lie in host memory, where atomics are not safe. */
    if (tiles > 1 && !join_tiles(best, task.wanted, op, tiles))
        return;

    static_assert(TOP_PARTIAL_WORDS <= BLOCK_THREADS, "a thread a word");
    if (threadIdx.x < TOP_PARTIAL_WORDS)
        task.item.partial[threadIdx.x] = partial_word(best, task, threadIdx.x);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<top_op>(top_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code top_cuda = {start};

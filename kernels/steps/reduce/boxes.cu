/* The first four passes give each cell a thread. The last gives each item a block. */
#include "kernels/steps/reduce/boxes.h"

#include "kernels/steps/reduce/ranking.cuh"

namespace
{

/* A thread has this many loads in flight. */
constexpr unsigned LOADS = 4;

static_assert(BOXES_TILE_CELLS == BLOCK_THREADS, "a thread a cell");

template <boxes_pass pass, void (*visit)(const components *, uint32_t)>
__global__ void __launch_bounds__(BLOCK_THREADS)
    each_cell(boxes_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ boxes_op op;
    const uint64_t tile = load_op(&op, ops, op_count, tile_count);
    const uint64_t index = op.cells[pass].first + tile * BOXES_TILE_CELLS + threadIdx.x;
    const components all = op.components;

    if (index < op.cells[pass].end)
        visit(&all, static_cast<uint32_t>(index));
}

__global__ void __launch_bounds__(BLOCK_THREADS) rank_kernel(boxes_op *ops, uint64_t, uint64_t)
{
    __shared__ boxes_op op;
    __shared__ Ranking<BOXES_ROWS_MAX> best;

    load_op(&op, ops + blockIdx.x);
    if (op.rank_units.first == op.rank_units.end)
        return;

    boxes_ranking *saved = op.ranking;
    const pass_part part = pass_share(op.rank_units, saved->root_count);
    const unsigned kept = op.rank_units.first ? saved->row_count : 0;

    if (threadIdx.x < kept)
        best.rows[threadIdx.x] = saved->rows[threadIdx.x];
    if (threadIdx.x == 0)
        best.count = kept;
    __syncthreads();
    for (uint32_t first = part.first; first < part.end; first += LOADS * BLOCK_THREADS) {
        top_row rows[LOADS];

#pragma unroll
        for (unsigned i = 0; i < LOADS; i++)
            rows[i] = boxes_listed(&op, min(first + i * BLOCK_THREADS + threadIdx.x, part.end - 1));
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++)
            offer(best, static_cast<unsigned>(op.wanted),
                  first + i * BLOCK_THREADS + threadIdx.x < part.end, rows[i]);
    }
    if (pass_is_ended_by(op.rank_units)) {
        if (threadIdx.x < best.count)
            boxes_write_row(&op, threadIdx.x, best.rows[threadIdx.x]);
        if (threadIdx.x == 0)
            op.partial[0] = best.count;
    } else {
        if (threadIdx.x < best.count)
            saved->rows[threadIdx.x] = best.rows[threadIdx.x];
        if (threadIdx.x == 0)
            saved->row_count = best.count;
    }
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    void (*const passes[])(boxes_op *, uint64_t, uint64_t) = {
        each_cell<BOXES_START, components_start>, each_cell<BOXES_JOIN, components_join>,
        each_cell<BOXES_MEASURE, components_measure>, each_cell<BOXES_LIST, components_list>};

    for (const auto kernel : passes)
        if (const cudaError_t result = launch_blocks(kernel, work.tile_count, work, stream))
            return result;
    return launch_blocks<boxes_op>(rank_kernel, work.op_count, work, stream);
}

} // namespace

const cuda_code boxes_cuda = {start};

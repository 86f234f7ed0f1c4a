/* Keeps the best of the rows that a block has seen, in shared memory. */
#ifndef KERNELS_STEPS_REDUCE_RANKING_CUH
#define KERNELS_STEPS_REDUCE_RANKING_CUH

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/top.h"

/* Between calls of `offer`, the rows are in order, and there are no more than are wanted. */
template <unsigned rows_max> struct Ranking {
    static_assert(rows_max <= BLOCK_THREADS, "a thread a row");

    top_row rows[rows_max + BLOCK_THREADS];
    unsigned count;
};

/* Every thread of the block calls this, each with one row or none. */
template <unsigned rows_max>
__device__ void offer(Ranking<rows_max> &best, unsigned wanted, bool has_row, top_row row)
{
    const unsigned kept = best.count;
    const bool enters = has_row && (kept < wanted || top_precedes(row, best.rows[wanted - 1]));

    if (!__syncthreads_or(enters))
        return;
    if (enters)
        best.rows[atomicAdd(&best.count, 1)] = row;
    __syncthreads();

    /* A row's place is the number of rows that precede it. A thread places its new row, and one of
     * the old ones. */
    const unsigned count = best.count;
    const bool has_old = threadIdx.x < kept;
    const top_row old = has_old ? best.rows[threadIdx.x] : row;
    unsigned place = 0;
    unsigned old_place = 0;

    for (unsigned i = 0; i < count && (enters || has_old); i++) {
        const top_row other = best.rows[i];

        place += top_precedes(other, row);
        old_place += top_precedes(other, old);
    }
    __syncthreads();
    if (enters && place < wanted)
        best.rows[place] = row;
    if (has_old && old_place < wanted)
        best.rows[old_place] = old;
    if (threadIdx.x == 0)
        best.count = min(count, wanted);
    __syncthreads();
}

#endif

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/array/array.h"

namespace
{

__global__ void __launch_bounds__(BLOCK_THREADS)
    array_kernel(array_op *ops, uint64_t op_count, uint64_t tile_count)
{
    constexpr unsigned EACH = ARRAY_TILE_FLOATS / BLOCK_THREADS;
    __shared__ array_op op;
    const uint64_t first =
        load_op(&op, ops, op_count, tile_count) * ARRAY_TILE_FLOATS + threadIdx.x;
    float values[EACH];

    /* All the loads go before the first store, which they would otherwise wait for. */
#pragma unroll
    for (unsigned n = 0; n < EACH; n++)
        values[n] =
            first + n * BLOCK_THREADS < op.count ? array_value(&op, first + n * BLOCK_THREADS) : 0;
#pragma unroll
    for (unsigned n = 0; n < EACH; n++) {
        const uint64_t i = first + n * BLOCK_THREADS;

        if (i < op.count) {
            const uint64_t row = op.row_floats == op.count ? 0 : i / op.row_floats;

            reinterpret_cast<float *>(op.out + row * op.out_pitch)[i - row * op.row_floats] =
                values[n];
        }
    }
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<array_op>(array_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code array_cuda = {start};

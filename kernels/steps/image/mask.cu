/* One warp finds the bits of a tile's spans. Then the warps share out the spans, and copy them. */
#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/mask.h"

namespace
{

struct Span {
    uint64_t bits;
    uint32_t x;
    uint32_t y;
};

__global__ void __launch_bounds__(BLOCK_THREADS)
    mask_kernel(mask_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ mask_task task;
    __shared__ mask_edge edges[MASK_EDGES_MAX];
    __shared__ Span spans[MASK_TILE_SPANS];
    const mask_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    const uint64_t tile = load_op(&task, &op->task);

    if (threadIdx.x < task.edge_count)
        edges[threadIdx.x] = op->edges[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < MASK_TILE_SPANS) {
        const uint64_t index = tile * MASK_TILE_SPANS + threadIdx.x;
        const uint32_t x =
            static_cast<uint32_t>(index % mask_spans_across(&task)) * MASK_SPAN_PIXELS;
        const uint32_t y =
            task.pixels.top + static_cast<uint32_t>(index / mask_spans_across(&task));

        spans[threadIdx.x] = {mask_span_bits(&task, edges, x, y), x, y};
    }
    __syncthreads();
    for (unsigned i = threadIdx.x / WARP_THREADS; i < MASK_TILE_SPANS;
         i += BLOCK_THREADS / WARP_THREADS) {
        const Span span = spans[i];
        const uint32_t samples = span.y < task.pixels.bottom ? mask_span_samples(&task, span.x) : 0;

        for (uint32_t sample = threadIdx.x % WARP_THREADS; sample < samples; sample += WARP_THREADS)
            mask_sample(&task, span.bits, span.x, span.y, sample);
    }
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<mask_op>(mask_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code mask_cuda = {start};

/* The threads find the bits of a tile's pixels, 64 at a time. Then the warps copy the tile's spans.
 */
#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/mask.h"

namespace
{

constexpr unsigned SPAN_PARTS = SPAN_PIXELS / MASK_PART_PIXELS;
constexpr unsigned PART_THREADS = MASK_PART_PIXELS / THREAD_PIXELS;

using Parts = uint64_t[TILE_SPANS][SPAN_PARTS];

template <unsigned channels>
__device__ void mask_spans(const pixel_op &pixels, const Parts &parts, uint32_t tile)
{
    constexpr unsigned COUNT = THREAD_PIXELS * channels;
    const unsigned lane = threadIdx.x % WARP_THREADS;

    map_spans<channels>(pixels, tile, [&](const LongSpan &span, Bytes<COUNT> samples) {
        const auto bits = static_cast<uint16_t>(parts[span.index][lane / PART_THREADS] >>
                                                lane % PART_THREADS * THREAD_PIXELS);

        if (bits) {
#pragma unroll
            for (unsigned i = 0; i < COUNT; i++)
                if (bits >> i / channels & 1)
                    samples.words[i / 4] &= ~(0xFFU << i % 4 * 8);
        }
        span.store(pixels, samples);
    });
}

__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    mask_kernel(mask_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ mask_task task;
    __shared__ mask_edge edges[MASK_EDGES_MAX];
    __shared__ Parts parts;
    const mask_op *op = nullptr;
    const auto tile = static_cast<uint32_t>(load_op(&task, ops, op_count, tile_count, &op));
    const unsigned part = threadIdx.x % SPAN_PARTS;

    if (threadIdx.x < task.edge_count)
        edges[threadIdx.x] = op->edges[threadIdx.x];
    __syncthreads();
    for (unsigned i = threadIdx.x / SPAN_PARTS; i < TILE_SPANS; i += BLOCK_THREADS / SPAN_PARTS) {
        const LongSpan span = find_span<THREAD_PIXELS>(task.pixels, tile, i);

        parts[i][part] = mask_part_bits(&task, edges, span.left + part * MASK_PART_PIXELS, span.y);
    }
    __syncthreads();
    if (task.channels == 1)
        mask_spans<1>(task.pixels, parts, tile);
    else
        mask_spans<3>(task.pixels, parts, tile);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<mask_op>(mask_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code mask_cuda = {start};

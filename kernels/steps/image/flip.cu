#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/flip.h"

namespace
{

template <unsigned channels> __device__ void flip_spans(const flip_op &op, uint32_t tile)
{
    constexpr unsigned COUNT = THREAD_PIXELS * channels;
    const pixel_op &pixels = op.pixels;
    const bool mirrors = op.axes & FLIP_ACROSS;

    each_span<channels == 1 ? SPANS_AHEAD : SPANS_AHEAD / 2>(
        pixels, tile,
        [&](const LongSpan &span) {
            const uint32_t y = op.axes & FLIP_DOWN ? pixels.height - 1 - span.y : span.y;
            /* At the end of a mirrored row, this is negative. */
            const uint32_t x = mirrors ? span.width - THREAD_PIXELS - span.x() : span.x();

            return Plane{pixels.in, pixels.in_pitch, span.width * channels, span.height}
                .load<COUNT>(static_cast<int32_t>(x * channels), y);
        },
        [&](const LongSpan &span, const Bytes<COUNT> &in) {
            Bytes<COUNT> out = in;

            if (mirrors) {
#pragma unroll
                for (unsigned i = 0; i < COUNT; i++)
                    out.set(i, in[(THREAD_PIXELS - 1 - i / channels) * channels + i % channels]);
            }
            span.store(pixels, out);
        });
}

__device__ void run_tile(const flip_op &op, uint32_t tile)
{
    if (op.channels == 1)
        flip_spans<1>(op, tile);
    else
        flip_spans<3>(op, tile);
}

} // namespace

const cuda_code flip_cuda = {launch_each_tile<flip_op, run_tile>};

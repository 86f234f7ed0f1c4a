#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/convert.h"

namespace
{

using Gray = Bytes<THREAD_PIXELS>;
using Colours = Bytes<3 * THREAD_PIXELS>;

template <unsigned chroma_bytes> struct Yuv {
    Loaded<THREAD_PIXELS> luma;
    Loaded<chroma_bytes> u;
    Loaded<chroma_bytes> v;
};

/* `step` and `shift` are the op's chroma_step and chroma_shift_x. */
template <unsigned step, unsigned shift>
__device__ void yuv_to_colours(const convert_op &op, uint32_t tile)
{
    constexpr unsigned COUNT = (THREAD_PIXELS >> shift) * step;

    each_span<SPANS_AHEAD / 2>(
        op.pixels, tile,
        [&](const LongSpan &span) {
            const auto load = [&](const uint8_t *plane, uint64_t pitch) {
                const Plane chroma = {plane, pitch, ((span.width + shift) >> shift) * step,
                                      (span.height + op.chroma_shift_y) >> op.chroma_shift_y};

                return chroma.load<COUNT>(static_cast<int32_t>((span.x() >> shift) * step),
                                          span.y >> op.chroma_shift_y);
            };

            /* Where U and V alternate, `u` has both. */
            return Yuv<COUNT>{span.load<1>(op.pixels), load(op.u, op.u_pitch),
                              step == 1 ? load(op.v, op.v_pitch) : Loaded<COUNT>{}};
        },
        [&](const LongSpan &span, const Yuv<COUNT> &in) {
            const Gray luma = in.luma;
            const Bytes<COUNT> u = in.u;
            const Bytes<COUNT> v = in.v;
            const yuv_matrix matrix = op.matrix;
            const bool is_bgr = op.out_red;
            Colours out;

#pragma unroll
            for (unsigned i = 0; i < THREAD_PIXELS; i++) {
                const unsigned at = (i >> shift) * step;
                const colour made =
                    yuv_to_colour(&matrix, luma[i], u[at], step == 1 ? v[at] : u[at + step - 1]);

#pragma unroll
                for (unsigned c = 0; c < 3; c++)
                    out.set(3 * i + c, static_cast<uint32_t>(is_bgr ? made.of[2 - c] : made.of[c]));
            }
            span.store(op.pixels, out);
        });
}

__device__ void reorder_colours(const convert_op &op, uint32_t tile)
{
    map_spans<3>(op.pixels, tile, [&](const LongSpan &span, const Colours &in) {
        Colours out = in;

        if (op.in_red != op.out_red) {
#pragma unroll
            for (unsigned i = 0; i < 3 * THREAD_PIXELS; i++)
                out.set(i, in[i / 3 * 3 + 2 - i % 3]);
        }
        span.store(op.pixels, out);
    });
}

template <unsigned red> __device__ void colours_to_gray(const convert_op &op, uint32_t tile)
{
    map_spans<3>(op.pixels, tile, [&](const LongSpan &span, const Colours &in) {
        Gray out;

#pragma unroll
        for (unsigned i = 0; i < THREAD_PIXELS; i++)
            out.set(i, colour_to_gray(in[3 * i + red], in[3 * i + 1], in[3 * i + 2 - red]));
        span.store(op.pixels, out);
    });
}

__device__ void gray_to_colours(const convert_op &op, uint32_t tile)
{
    map_spans<1>(op.pixels, tile, [&](const LongSpan &span, const Gray &in) {
        Colours out;

#pragma unroll
        for (unsigned i = 0; i < 3 * THREAD_PIXELS; i++)
            out.set(i, in[i / 3]);
        span.store(op.pixels, out);
    });
}

__device__ void run_tile(const convert_op &op, uint32_t tile)
{
    switch (op.route) {
    case CONVERT_YUV_TO_COLOUR:
        return op.chroma_step == 2 ? yuv_to_colours<2, 1>(op, tile)
               : op.chroma_shift_x ? yuv_to_colours<1, 1>(op, tile)
                                   : yuv_to_colours<1, 0>(op, tile);
    case CONVERT_COLOUR_TO_COLOUR:
        return reorder_colours(op, tile);
    case CONVERT_COLOUR_TO_GRAY:
        return op.in_red ? colours_to_gray<2>(op, tile) : colours_to_gray<0>(op, tile);
    case CONVERT_GRAY_TO_COLOUR:
        return gray_to_colours(op, tile);
    default:
        return copy_spans(op.pixels, tile);
    }
}

} // namespace

const cuda_code convert_cuda = {launch_each_tile<convert_op, run_tile>};

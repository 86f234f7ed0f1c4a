/* A block works out the bits for each of the 256 samples once, and then looks them up. */
#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/tensor.h"

namespace
{

using Table = uint32_t[3][256];

/* Gives the output's bytes for `count` of the samples: every `step`th, from `first` on. */
template <unsigned size, unsigned count, unsigned step, unsigned in_count>
__device__ Bytes<count * size> look_up(const Table &table, const Bytes<in_count> &in,
                                       unsigned first)
{
    constexpr unsigned CHANNELS = in_count / SHORT_THREAD_PIXELS;
    Bytes<count * size> out;

#pragma unroll
    for (unsigned i = 0; i < count; i++) {
        const unsigned at = first + i * step;

        out.template set<size>(i, size == 1 ? in[at] : table[at % CHANNELS][in[at]]);
    }
    return out;
}

/* `size` is the op's sample_bytes. */
template <unsigned channels, unsigned size>
__device__ void make_spans(const tensor_op &op, const Table &table, uint32_t tile)
{
    constexpr unsigned COUNT = channels * SHORT_THREAD_PIXELS;

    each_span<SPANS_AHEAD, SHORT_THREAD_PIXELS>(
        op.pixels, tile, [&](const ShortSpan &span) { return span.load<channels>(op.pixels); },
        [&](const ShortSpan &span, const Bytes<COUNT> &in) {
            if (channels > 1 && op.pixel_pitch > size) {
                span.store(op.pixels, look_up<size, COUNT, 1>(table, in, 0));
                return;
            }
#pragma unroll
            for (unsigned c = 0; c < channels; c++)
                span.store(op.pixels.out + c * op.channel_pitch, op.pixels.out_pitch,
                           look_up<size, SHORT_THREAD_PIXELS, channels>(table, in, c));
        });
}

template <unsigned channels>
__device__ void run_for_type(const tensor_op &op, const Table &table, uint32_t tile)
{
    if (op.sample_bytes == sizeof(float))
        make_spans<channels, sizeof(float)>(op, table, tile);
    else if (op.sample_bytes == sizeof(uint16_t))
        make_spans<channels, sizeof(uint16_t)>(op, table, tile);
    else
        make_spans<channels, sizeof(uint8_t)>(op, table, tile);
}

__device__ void run_tile(const tensor_op &op, uint32_t tile)
{
    __shared__ Table table;

    static_assert(BLOCK_THREADS == 256, "a thread a sample");
    for (uint32_t c = 0; c < op.channels; c++)
        table[c][threadIdx.x] = tensor_bits(&op, c, static_cast<uint8_t>(threadIdx.x));
    __syncthreads();
    if (op.channels == 1)
        run_for_type<1>(op, table, tile);
    else
        run_for_type<3>(op, table, tile);
}

} // namespace

const cuda_code tensor_cuda = {launch_each_tile<tensor_op, run_tile>};

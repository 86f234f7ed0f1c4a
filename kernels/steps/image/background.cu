#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/background.h"

namespace
{

constexpr unsigned FLOAT_BYTES = SHORT_THREAD_PIXELS * sizeof(float);

struct Input {
    Loaded<SHORT_THREAD_PIXELS> now;
    Loaded<FLOAT_BYTES> before;
};

/* As in diff.cu, the state may be replaced in place. */
__device__ void run_tile(const background_op &op, uint32_t tile)
{
    const uint64_t pitch = op.pixels.width * sizeof(float);

    each_span<SPANS_AHEAD, SHORT_THREAD_PIXELS>(
        op.pixels, tile,
        [&](const ShortSpan &span) {
            return Input{span.load<1>(op.pixels), op.before
                                                      ? span.load<sizeof(float)>(op.before, pitch)
                                                      : Loaded<FLOAT_BYTES>{}};
        },
        [&](const ShortSpan &span, const Input &input) {
            const Bytes<SHORT_THREAD_PIXELS> samples = input.now;
            Bytes<FLOAT_BYTES> averages = input.before;
            Bytes<SHORT_THREAD_PIXELS> distances;

#pragma unroll
            for (unsigned i = 0; i < SHORT_THREAD_PIXELS; i++) {
                const auto now = static_cast<uint8_t>(samples[i]);
                const float before = __uint_as_float(averages.words[i]);
                const float average = op.before ? background_average(op.alpha, now, before) : now;

                averages.words[i] = __float_as_uint(average);
                distances.set(i, background_distance(now, average));
            }
            span.store(op.after, pitch, averages);
            span.store(op.pixels, distances);
        });
}

} // namespace

const cuda_code background_cuda = {launch_each_tile<background_op, run_tile>};

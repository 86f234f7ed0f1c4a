#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/diff.h"

namespace
{

struct Input {
    Loaded<THREAD_PIXELS> now;
    Loaded<THREAD_PIXELS> before;
};

/* The state may be replaced in place. A thread's loads can then reach into bytes that another is
 * writing, but it keeps none of those. */
__device__ void run_tile(const diff_op &op, uint32_t tile)
{
    each_span<SPANS_AHEAD / 2>(
        op.pixels, tile,
        [&](const LongSpan &span) {
            return Input{span.load<1>(op.pixels),
                         op.before ? span.load<1>(op.before, span.width) : span.load<1>(op.pixels)};
        },
        [&](const LongSpan &span, const Input &input) {
            const Bytes<THREAD_PIXELS> now = input.now;
            const Bytes<THREAD_PIXELS> before = input.before;
            Bytes<THREAD_PIXELS> distances;

            for (unsigned i = 0; i < distances.WORDS; i++)
                distances.words[i] = __vabsdiffu4(now.words[i], before.words[i]);
            span.store(op.after, span.width, now);
            span.store(op.pixels, distances);
        });
}

} // namespace

const cuda_code diff_cuda = {launch_each_tile<diff_op, run_tile>};

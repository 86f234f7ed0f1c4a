#include "kernels/backend/cuda/spans.cuh"
#include "kernels/steps/image/threshold.h"

namespace
{

__device__ void run_tile(const threshold_op &op, uint32_t tile)
{
    const uint32_t levels = static_cast<uint32_t>(op.level) * 0x01010101U;

    map_spans<1>(op.pixels, tile, [&](const LongSpan &span, Bytes<THREAD_PIXELS> samples) {
#pragma unroll
        for (unsigned i = 0; i < samples.WORDS; i++)
            samples.words[i] = __vcmpgtu4(samples.words[i], levels);
        span.store(op.pixels, samples);
    });
}

} // namespace

const cuda_code threshold_cuda = {launch_each_tile<threshold_op, run_tile, 5>};

/* A group of threads takes a row: part of a warp, a whole warp or a whole block. It finds the
 * greatest value, then the sum, and then writes the row. A short row stays in registers meanwhile.
 */
#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/array/softmax.h"

namespace
{

static_assert(SOFTMAX_TILE_THREADS == BLOCK_THREADS, "a block a tile");

/* One thread's part of a row: every `threads`th element from `first`. */
struct Share {
    const uint8_t *in;
    uint32_t type;
    uint32_t first;
    uint32_t threads;
    uint32_t length; /* 0 for a thread past the op's last row */
    double held[SOFTMAX_LOADS];

    /* Calls visit(index, value) for each element. */
    template <typename Visit> __device__ void each(bool is_first_pass, Visit visit)
    {
        const uint32_t bytes = element_bytes(type);

        for (uint32_t at = first; at < length; at += SOFTMAX_LOADS * threads) {
            if (is_first_pass || length > SOFTMAX_LOADS * threads) {
                uint64_t bits[SOFTMAX_LOADS];

#pragma unroll
                for (unsigned i = 0; i < SOFTMAX_LOADS; i++)
                    bits[i] = element_load(in, bytes, min(at + i * threads, length - 1));
#pragma unroll
                for (unsigned i = 0; i < SOFTMAX_LOADS; i++)
                    held[i] = element_value(type, bits[i]);
            }
#pragma unroll
            for (unsigned i = 0; i < SOFTMAX_LOADS; i++)
                if (at + i * threads < length)
                    visit(at + i * threads, held[i]);
        }
    }
};

/* Every thread of the block calls this, and gets the total of its group. Each call needs its own
 * `of_warps`. */
template <typename Value, typename Join>
__device__ Value join_group(Value value, unsigned threads, Value *of_warps, Join join)
{
    for (unsigned distance = min(threads, WARP_THREADS) / 2; distance; distance /= 2)
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    if (threads <= WARP_THREADS)
        return value;
    if (threadIdx.x % WARP_THREADS == 0)
        of_warps[threadIdx.x / WARP_THREADS] = value;
    __syncthreads();
    value = of_warps[0];
    for (unsigned warp = 1; warp < BLOCK_WARPS; warp++)
        value = join(value, of_warps[warp]);
    return value;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    softmax_kernel(softmax_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ softmax_op op;
    __shared__ double greatest_of_warps[BLOCK_WARPS];
    __shared__ uint64_t sums_of_warps[2][BLOCK_WARPS];
    const uint64_t tile = load_op(&op, ops, op_count, tile_count);
    const unsigned threads = op.row_threads;
    const uint64_t row = tile * (BLOCK_THREADS / threads) + threadIdx.x / threads;
    const auto add = [](uint64_t a, uint64_t b) { return a + b; };
    Share share = {op.in + row * op.length * element_bytes(op.type),
                   op.type,
                   threadIdx.x % threads,
                   threads,
                   row < op.rows ? op.length : 0,
                   {}};
    double greatest = -INFINITY;
    softmax_sum sum = {};

    share.each(true, [&](uint32_t, double value) { greatest = softmax_greater(greatest, value); });
    greatest = join_group(greatest, threads, greatest_of_warps,
                          [](double a, double b) { return softmax_greater(a, b); });

    share.each(false,
               [&](uint32_t, double value) { softmax_add(&sum, softmax_exp(value - greatest)); });
    sum.high = join_group(sum.high, threads, sums_of_warps[0], add);
    sum.low = join_group(sum.low, threads, sums_of_warps[1], add);

    const double factor = softmax_factor(greatest, sum);
    auto *out = reinterpret_cast<uint32_t *>(op.out + row * op.out_pitch);
    share.each(false, [&](uint32_t index, double value) {
        out[index] = softmax_bits(softmax_exp(value - greatest), factor);
    });
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<softmax_op>(softmax_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code softmax_cuda = {start};

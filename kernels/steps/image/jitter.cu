/* In the first pass and the last, a block takes a tile, and a thread a group at a time. The second
 * pass gives each item a block. */
#include "kernels/steps/image/jitter.h"
#include "kernels/steps/image/patch.cuh"

namespace
{

using Group = uint32_t[JITTER_GROUP_PIXELS];

/* Every thread of the block calls this, and thread 0 gets the sum. */
__device__ uint64_t add_up_block(uint64_t own)
{
    __shared__ uint64_t of_warps[BLOCK_WARPS];

    for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2)
        own += __shfl_xor_sync(WHOLE_WARP, own, distance);
    if (threadIdx.x % WARP_THREADS == 0)
        of_warps[threadIdx.x / WARP_THREADS] = own;
    __syncthreads();
    for (unsigned warp = 1; threadIdx.x == 0 && warp < BLOCK_WARPS; warp++)
        own += of_warps[warp];
    return own;
}

__device__ bool is_whole_words(const uint8_t *at, uint32_t count)
{
    return count == JITTER_GROUP_PIXELS && reinterpret_cast<uintptr_t>(at) % 4 == 0;
}

template <unsigned channels>
__device__ void load_group(const uint8_t *in, uint32_t count, Group &pixels)
{
    if (is_whole_words(in, count)) {
        uint32_t words[channels];

        patch_load<JITTER_GROUP_PIXELS * channels>(in, words);
        patch_unpack(words, pixels);
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < JITTER_GROUP_PIXELS; i++)
        pixels[i] = i < count ? patch_read_pixel(in + i * channels, channels) : 0;
}

template <unsigned channels>
__device__ void store_group(uint8_t *out, uint32_t count, const Group &pixels)
{
    if (is_whole_words(out, count)) {
        patch_pack<channels>(pixels, reinterpret_cast<uint32_t *>(out));
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < JITTER_GROUP_PIXELS; i++)
        if (i < count)
            patch_write_pixel(out + i * channels, channels, pixels[i]);
}

/* Returns the sum of the group's grays, or else writes the group. */
template <jitter_pass pass>
__device__ uint32_t do_group(const jitter_op &op, uint32_t x, uint32_t y, int32_t mean)
{
    const uint32_t count = min(op.pixels.width - x, JITTER_GROUP_PIXELS);
    const uint8_t *in = op.pixels.in + y * op.pixels.in_pitch + x * op.channels;
    jitter_colour colours[JITTER_GROUP_PIXELS];
    Group pixels;
    uint32_t sum = 0;

    if (op.channels == 1)
        load_group<1>(in, count, pixels);
    else
        load_group<3>(in, count, pixels);
#pragma unroll
    for (unsigned i = 0; i < JITTER_GROUP_PIXELS; i++)
        colours[i] = jitter_colour_of(&op, pixels[i]);
#pragma unroll 1
    for (unsigned at = 0; at < (pass == JITTER_SUM ? op.before_contrast : op.change_count); at++)
#pragma unroll
        for (unsigned i = 0; i < JITTER_GROUP_PIXELS; i++)
            colours[i] = jitter_change(colours[i], op.changes[at], op.amounts[at], mean);
#pragma unroll
    for (unsigned i = 0; i < JITTER_GROUP_PIXELS; i++) {
        sum += i < count ? jitter_gray(colours[i]) : 0;
        pixels[i] = jitter_pixel_of(&op, colours[i]);
    }
    if (pass == JITTER_WRITE && op.channels == 1)
        store_group<1>(sample_out(&op.pixels, x, y), count, pixels);
    else if (pass == JITTER_WRITE)
        store_group<3>(sample_out(&op.pixels, 3 * x, y), count, pixels);
    return sum;
}

template <jitter_pass pass>
__global__ void __launch_bounds__(BLOCK_THREADS)
    tile_kernel(jitter_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ jitter_op op;
    const uint64_t index = load_op(&op, ops, op_count, tile_count);
    const uint64_t tile = op.tiles[pass].first + index;

    if (tile >= op.tiles[pass].end)
        return;

    const uint32_t across = jitter_row_groups(&op.pixels);
    const auto first_y = static_cast<uint32_t>(tile * JITTER_TILE_GROUPS / across);
    const auto first = static_cast<uint32_t>(tile * JITTER_TILE_GROUPS % across);
    const int32_t mean = pass == JITTER_WRITE ? jitter_mean(&op) : 0;
    uint32_t sum = 0;

#pragma unroll 1
    for (uint32_t i = first + threadIdx.x; i < first + JITTER_TILE_GROUPS; i += BLOCK_THREADS)
        if (first_y + i / across < op.pixels.height)
            sum += do_group<pass>(op, i % across * JITTER_GROUP_PIXELS, first_y + i / across, mean);
    if constexpr (pass == JITTER_SUM) {
        const uint64_t total = add_up_block(sum);

        if (threadIdx.x == 0)
            op.tile_sums[tile] = static_cast<uint32_t>(total);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) average_kernel(jitter_op *ops, uint64_t, uint64_t)
{
    __shared__ jitter_op op;
    uint64_t total = 0;

    load_op(&op, ops + blockIdx.x);
    if (op.tiles[JITTER_AVERAGE].end == 0)
        return;
    for (uint32_t i = threadIdx.x; i < op.tiles[JITTER_AVERAGE].end; i += BLOCK_THREADS)
        total += op.tile_sums[i];
    total = add_up_block(total);
    if (threadIdx.x == 0)
        *op.mean = jitter_average(&op.pixels, total);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    cudaError_t result =
        launch_blocks<jitter_op>(tile_kernel<JITTER_SUM>, work.tile_count, work, stream);

    if (!result)
        result = launch_blocks<jitter_op>(average_kernel, work.op_count, work, stream);
    return result
               ? result
               : launch_blocks<jitter_op>(tile_kernel<JITTER_WRITE>, work.tile_count, work, stream);
}

} // namespace

const cuda_code jitter_cuda = {start};

/* The block covers 32 x 8 pixels of its patch at a time, so each thread makes four pixels in each
 * of four rows. If a row's four are all inside the input, their loads are in flight together. */
#include "kernels/steps/image/patch.cuh"
#include "kernels/steps/image/warp.h"

namespace
{

constexpr unsigned ROW_PIXELS = PATCH_COLUMNS / WARP_THREADS;

template <unsigned channels> using Memory = PatchMemory<channels, WARP_PATCH_ROWS, 7>;

/* The position is inside, with a spare column. */
template <unsigned channels> __device__ uint32_t blend(const warp_op &op, warp_position at)
{
    const uint8_t *in = warp_address(&op, channels, at);
    const int32_t across = warp_weight(at.x);
    int32_t mixed[2][channels];
    uint32_t pixel = 0;

#pragma unroll
    for (unsigned row = 0; row < 2; row++, in += op.pixels.in_pitch) {
        if constexpr (channels == 1) {
            mixed[row][0] = warp_mix(__ldg(in), __ldg(in + 1), across);
        } else {
            const uint32_t pair = patch_pair(WARP_WEIGHT_ONE - across, across);
            uint32_t words[2];

            patch_load<6>(in, words);

            const uint32_t first_two = __byte_perm(words[0], words[1], 0x4130);
            mixed[row][0] = patch_weigh<false>(pair, first_two, 0);
            mixed[row][1] = patch_weigh<true>(pair, first_two, 0);
            mixed[row][2] = patch_weigh<false>(pair, __byte_perm(words[0], words[1], 0x52), 0);
        }
    }
#pragma unroll
    for (unsigned c = 0; c < channels; c++)
        pixel |= uint32_t{warp_mix_down(mixed[0][c], mixed[1][c], warp_weight(at.y))} << 8 * c;
    return pixel;
}

template <unsigned channels>
__device__ void run_patch(Memory<channels> &memory, const warp_op op, uint32_t index)
{
    const patch place = patch_at(&op.pixels, WARP_PATCH_ROWS, index);
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const unsigned warp = threadIdx.x / WARP_THREADS;
    /* A warp has this many rows, and so this many warps lie side by side. */
    const unsigned warp_rows = WARP_THREADS >> op.lane_shift;
    const unsigned x =
        ((warp & (warp_rows - 1)) << op.lane_shift) + (lane & ((1U << op.lane_shift) - 1));
    const unsigned first_y = (warp & ~(warp_rows - 1)) + (lane >> op.lane_shift);
    warp_position first = warp_find(&op, place.left + x, place.top + first_y);

#pragma unroll 1
    for (unsigned y = first_y; y < place.rows;
         y += BLOCK_WARPS, first = warp_move(first, op.down, BLOCK_WARPS)) {
        const warp_position last = warp_move(first, op.across, (ROW_PIXELS - 1) * WARP_THREADS);

        /* Pixels past the patch's columns are made too, and are never stored. */
        if (warp_is_inside(&op, first, 1) && warp_is_inside(&op, last, 1)) {
            uint32_t pixels[ROW_PIXELS];

#pragma unroll
            for (unsigned i = 0; i < ROW_PIXELS; i++)
                pixels[i] = blend<channels>(op, warp_move(first, op.across, i * WARP_THREADS));
#pragma unroll
            for (unsigned i = 0; i < ROW_PIXELS; i++)
                patch_write_pixel(memory.pixel(x + i * WARP_THREADS, y), channels, pixels[i]);
            continue;
        }
#pragma unroll 1
        for (unsigned i = 0; x + i < place.columns; i += WARP_THREADS) {
            const warp_position at = warp_move(first, op.across, i);

            if (warp_is_inside(&op, at, 1))
                patch_write_pixel(memory.pixel(x + i, y), channels, blend<channels>(op, at));
            else
                warp_pixel(&op, channels, at, memory.pixel(x + i, y));
        }
    }
    memory.store(op.pixels, place);
}

__device__ void run_tile(const warp_op &op, uint32_t index)
{
    __shared__ union {
        Memory<1> gray;
        Memory<3> colour;
    } memory;

    if (op.channels == 1)
        run_patch<1>(memory.gray, op, index);
    else
        run_patch<3>(memory.colour, op, index);
}

} // namespace

const cuda_code warp_cuda = {launch_each_tile<warp_op, run_tile, ANY_BLOCKS>};

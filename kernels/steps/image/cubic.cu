/* A thread takes one column of its patch, and goes down half of the rows. It loads the four pixels
 * of each input row in words. Neighbouring threads take neighbouring columns. */
#include "kernels/steps/image/cubic.h"
#include "kernels/steps/image/patch.cuh"

namespace
{

constexpr unsigned THREAD_ROWS = CUBIC_PATCH_ROWS * PATCH_COLUMNS / BLOCK_THREADS;

template <unsigned channels> using Memory = PatchMemory<channels, CUBIC_PATCH_ROWS, 0>;

/* The taps of one output row. */
struct alignas(16) Row {
    const uint8_t *in[CUBIC_TAPS];
    int32_t weights[CUBIC_TAPS];
};

/* Sums each channel of the four pixels at `in`. `pairs` has their weights. */
template <unsigned channels>
__device__ void sum_across(const uint8_t *in, const uint32_t (&pairs)[2], int32_t (&sums)[channels])
{
    uint32_t words[channels];

    patch_load<CUBIC_TAPS * channels>(in, words);
    if constexpr (channels == 1) {
        sums[0] = patch_weigh<true>(pairs[1], words[0], patch_weigh<false>(pairs[0], words[0], 0));
    } else {
        /* Each half of these words is one channel of two pixels. For RGB, they are R0 R1 G0 G1,
         * R2 R3 G2 G3, B0 B1 and B2 B3. */
        const uint32_t early = __byte_perm(words[0], words[1], 0x4130);
        const uint32_t late = __byte_perm(words[1], words[2], 0x6352);
        const uint32_t third_early = __byte_perm(words[0], words[1], 0x52);
        const uint32_t third_late = __byte_perm(words[2], 0, 0x30);

        sums[0] = patch_weigh<false>(pairs[1], late, patch_weigh<false>(pairs[0], early, 0));
        sums[1] = patch_weigh<true>(pairs[1], late, patch_weigh<true>(pairs[0], early, 0));
        sums[2] =
            patch_weigh<false>(pairs[1], third_late, patch_weigh<false>(pairs[0], third_early, 0));
    }
}

/* Only a column whose taps, and three more bytes, lie inside the input's rows may load words. */
template <unsigned channels, bool is_inside>
__device__ void make_pixel(const cubic_axis &across, const cubic_taps &column, const Row row,
                           uint8_t *out)
{
    const uint32_t pairs[] = {patch_pair(column.weights[0], column.weights[1]),
                              patch_pair(column.weights[2], column.weights[3])};
    int32_t totals[channels] = {};

#pragma unroll
    for (unsigned tap = 0; tap < CUBIC_TAPS; tap++) {
        int32_t sums[channels];

        if constexpr (is_inside)
            sum_across(row.in[tap] + column.first * channels, pairs, sums);
#pragma unroll
        for (unsigned c = 0; c < channels; c++) {
            if constexpr (!is_inside)
                sums[c] = cubic_sum_across(&across, &column, row.in[tap] + c, channels);
            totals[c] += row.weights[tap] * sums[c];
        }
    }
#pragma unroll
    for (unsigned c = 0; c < channels; c++)
        out[c] = cubic_round(totals[c]);
}

template <unsigned channels>
__device__ void run_patch(Memory<channels> &memory, const Row *rows, const cubic_op &op,
                          const patch &place)
{
    const unsigned x = threadIdx.x % PATCH_COLUMNS;
    const unsigned first_y = threadIdx.x / PATCH_COLUMNS * THREAD_ROWS;
    const unsigned end_y = x < place.columns ? min(first_y + THREAD_ROWS, place.rows) : 0;
    const cubic_axis across = op.across;
    const cubic_taps column = cubic_taps_at(&across, place.left + min(x, place.columns - 1));

    if (column.first >= 0 &&
        (column.first + CUBIC_TAPS) * channels + 3 <= across.length * channels) {
#pragma unroll 2
        for (unsigned y = first_y; y < end_y; y++)
            make_pixel<channels, true>(across, column, rows[y], memory.pixel(x, y));
    } else {
#pragma unroll 1
        for (unsigned y = first_y; y < end_y; y++)
            make_pixel<channels, false>(across, column, rows[y], memory.pixel(x, y));
    }
    memory.store(op.pixels, place);
}

__device__ void run_tile(const cubic_op &op, uint32_t index)
{
    __shared__ Row rows[CUBIC_PATCH_ROWS];
    __shared__ union {
        Memory<1> gray;
        Memory<3> colour;
    } memory;
    const patch place = patch_at(&op.pixels, CUBIC_PATCH_ROWS, index);

    if (threadIdx.x < place.rows) {
        const cubic_taps taps = cubic_taps_at(&op.down, place.top + threadIdx.x);

#pragma unroll
        for (unsigned tap = 0; tap < CUBIC_TAPS; tap++) {
            rows[threadIdx.x].in[tap] =
                op.pixels.in + cubic_position(&op.down, &taps, tap) * op.pixels.in_pitch;
            rows[threadIdx.x].weights[tap] = taps.weights[tap];
        }
    }
    __syncthreads();
    if (op.channels == 1)
        run_patch<1>(memory.gray, rows, op, place);
    else
        run_patch<3>(memory.colour, rows, op, place);
}

} // namespace

const cuda_code cubic_cuda = {launch_each_tile<cubic_op, run_tile, ANY_BLOCKS>};

/* A tile of a resize by any method but RESIZE_AREA. A thread keeps to one column of samples, so it
 * works out that column's taps once. */
#ifndef KERNELS_STEPS_IMAGE_BLEND_CUH
#define KERNELS_STEPS_IMAGE_BLEND_CUH

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/resize.h"

/* The output may be larger than the resized picture, which then has a border. */
struct Border {
    uint32_t left;
    uint32_t top;
    uint8_t pad;
};

struct alignas(16) BlendRow {
    const uint8_t *upper;
    const uint8_t *lower;
    resize_tap tap;
};

constexpr unsigned BLEND_THREAD_ROWS = RESIZE_TILE_ROWS * RESIZE_TILE_SAMPLES / BLOCK_THREADS;

static inline __device__ BlendRow find_blend_row(const resize_op &op, uint32_t y)
{
    const resize_tap tap = resize_tap_at(&op.down, op.method, y);

    /* A row with no weight is not worth fetching. */
    return {op.pixels.in + tap.first * op.pixels.in_pitch,
            op.pixels.in + (tap.second_weight ? tap.second : tap.first) * op.pixels.in_pitch, tap};
}

/* Gives a column's taps in such a way that the second is always the pixel after the first, unless
 * the input is one pixel wide. At an edge, one of the two has no weight. */
static inline __device__ resize_tap find_blend_column(const resize_op &op, uint32_t x)
{
    const resize_tap tap = resize_tap_at(&op.across, op.method, x);
    const int32_t both = tap.first_weight + tap.second_weight;

    if (op.method == RESIZE_NEAREST || tap.first != tap.second)
        return tap;
    return tap.first ? resize_tap{tap.first - 1, tap.first, 0, both} : resize_tap{0, 1, both, 0};
}

/* Makes `count` samples of a column, whose first tap is `place` samples into a row. The second is
 * `step` samples further on. Rows are read in groups, so a few past `count` are read too. */
template <bool is_nearest, unsigned step>
__device__ void blend_column(const resize_tap &column, uint32_t place, const BlendRow *rows,
                             uint32_t count, uint8_t *out, uint64_t pitch)
{
    /* The loads for this many rows are in flight together. */
    constexpr unsigned GROUP_ROWS = is_nearest ? BLEND_THREAD_ROWS : BLEND_THREAD_ROWS / 2;

#pragma unroll 1
    for (uint32_t group = 0; group < count; group += GROUP_ROWS) {
        uint8_t made[GROUP_ROWS];

#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS; i++) {
            const BlendRow &row = rows[group + i];
            const uint8_t *upper = row.upper + place;
            const uint8_t *lower = row.lower + place;

            made[i] =
                is_nearest
                    ? __ldg(upper)
                    : resize_mix_down(
                          &row.tap, resize_mix_across(&column, __ldg(upper), __ldg(upper + step)),
                          resize_mix_across(&column, __ldg(lower), __ldg(lower + step)));
        }
#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS; i++, out += pitch)
            if (group + i < count)
                *out = made[i];
    }
}

/* All of a block calls this. `whole` is the output with its border. */
static inline __device__ void blend_tile(const pixel_op &whole, const resize_op &op, Border border,
                                         uint32_t tile)
{
    __shared__ BlendRow rows[RESIZE_TILE_ROWS + BLEND_THREAD_ROWS];
    const uint32_t channels = op.channels;
    const uint32_t across = (whole.width * channels - 1) / RESIZE_TILE_SAMPLES + 1;
    const uint32_t tile_top = whole.top + tile / across * RESIZE_TILE_ROWS;
    const uint32_t sample = tile % across * RESIZE_TILE_SAMPLES + threadIdx.x % RESIZE_TILE_SAMPLES;
    const uint32_t x = channels == 1 ? sample : sample / 3;
    /* These are the output's rows that the op makes of the picture. */
    const uint32_t picture_top = border.top + op.pixels.top;
    const uint32_t picture_bottom = border.top + op.pixels.bottom;

    if (threadIdx.x < sizeof rows / sizeof *rows && picture_top < picture_bottom)
        rows[threadIdx.x] = find_blend_row(
            op, min(max(tile_top + threadIdx.x, picture_top), picture_bottom - 1) - border.top);
    __syncthreads();
    if (x >= whole.width)
        return;

    /* The thread has the rows from `top` to `bottom`. Those from `first` to `end` show the picture.
     */
    const uint32_t top = tile_top + threadIdx.x / RESIZE_TILE_SAMPLES * BLEND_THREAD_ROWS;
    const uint32_t bottom = max(top, min(top + BLEND_THREAD_ROWS, whole.bottom));
    const uint32_t first = min(max(picture_top, top), bottom);
    const uint32_t end =
        x - border.left < op.pixels.width ? min(max(picture_bottom, top), bottom) : first;
    const uint64_t pitch = whole.out_pitch;
    uint8_t *out = sample_out(&whole, sample, 0);

    for (uint32_t y = top; y < first; y++)
        out[y * pitch] = border.pad;
    for (uint32_t y = end; y < bottom; y++)
        out[y * pitch] = border.pad;
    if (first == end)
        return;

    const resize_tap column = find_blend_column(op, x - border.left);
    const uint32_t place = (column.first - x) * channels + sample;
    const BlendRow *own = rows + (first - tile_top);

    out += first * pitch;
    if (op.method == RESIZE_NEAREST)
        blend_column<true, 0>(column, place, own, end - first, out, pitch);
    else if (op.across.length == 1)
        blend_column<false, 0>(column, place, own, end - first, out, pitch);
    else if (channels == 1)
        blend_column<false, 1>(column, place, own, end - first, out, pitch);
    else
        blend_column<false, 3>(column, place, own, end - first, out, pitch);
}

#endif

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

struct BlendRow {
    const uint8_t *upper; /* NULL in the border */
    const uint8_t *lower;
    resize_tap tap;
};

constexpr unsigned BLEND_THREAD_ROWS = RESIZE_TILE_ROWS * RESIZE_TILE_SAMPLES / BLOCK_THREADS;

static inline __device__ BlendRow find_blend_row(const resize_op &op, uint32_t y)
{
    if (y >= op.pixels.height)
        return {};

    const resize_tap tap = resize_tap_at(&op.down, op.method, y);
    /* A row with no weight is not worth fetching. */
    return {op.pixels.in + tap.first * op.pixels.in_pitch,
            op.pixels.in + (tap.second_weight ? tap.second : tap.first) * op.pixels.in_pitch, tap};
}

/* Makes `count` samples of a column. Its taps are places in a row, in samples. */
template <bool is_nearest>
__device__ void blend_column(const resize_tap &column, const BlendRow *rows, uint32_t count,
                             uint8_t pad, uint8_t *out, uint64_t pitch)
{
    /* The loads for this many rows are in flight together. */
    constexpr unsigned GROUP_ROWS = is_nearest ? BLEND_THREAD_ROWS : BLEND_THREAD_ROWS / 2;

#pragma unroll 1
    for (uint32_t group = 0; group < count; group += GROUP_ROWS) {
        uint8_t read[GROUP_ROWS][4] = {};

#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS; i++) {
            const uint8_t *upper = rows[group + i].upper;
            const uint8_t *lower = rows[group + i].lower;

            read[i][0] = upper ? upper[column.first] : 0;
            read[i][1] = upper && !is_nearest ? upper[column.second] : 0;
            read[i][2] = upper && !is_nearest ? lower[column.first] : 0;
            read[i][3] = upper && !is_nearest ? lower[column.second] : 0;
        }
#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS; i++, out += pitch) {
            const BlendRow &row = rows[group + i];
            const uint8_t made =
                is_nearest
                    ? read[i][0]
                    : resize_mix_down(&row.tap, resize_mix_across(&column, read[i][0], read[i][1]),
                                      resize_mix_across(&column, read[i][2], read[i][3]));

            if (group + i < count)
                *out = row.upper ? made : pad;
        }
    }
}

/* All of a block calls this. `whole` is the output with its border. */
static inline __device__ void blend_tile(const pixel_op &whole, const resize_op &op, Border border,
                                         uint32_t tile)
{
    __shared__ BlendRow rows[RESIZE_TILE_ROWS];
    const uint32_t channels = op.channels;
    const uint32_t across = (whole.width * channels - 1) / RESIZE_TILE_SAMPLES + 1;
    const uint32_t top = whole.top + tile / across * RESIZE_TILE_ROWS;
    const uint32_t sample = tile % across * RESIZE_TILE_SAMPLES + threadIdx.x % RESIZE_TILE_SAMPLES;
    const uint32_t x = channels == 1 ? sample : sample / 3;
    const uint32_t first = threadIdx.x / RESIZE_TILE_SAMPLES * BLEND_THREAD_ROWS;

    /* A row outside the op's band may not have been uploaded, so it is not read. */
    if (threadIdx.x < RESIZE_TILE_ROWS)
        rows[threadIdx.x] = top + threadIdx.x < whole.bottom
                                ? find_blend_row(op, top + threadIdx.x - border.top)
                                : BlendRow{};
    __syncthreads();
    if (x >= whole.width || top + first >= whole.bottom)
        return;

    const uint32_t count = min(BLEND_THREAD_ROWS, whole.bottom - top - first);
    const uint64_t pitch = whole.out_pitch;
    uint8_t *out = sample_out(&whole, sample, top + first);
    if (x - border.left >= op.pixels.width) {
        for (uint32_t i = 0; i < count; i++)
            out[i * pitch] = border.pad;
        return;
    }

    resize_tap column = resize_tap_at(&op.across, op.method, x - border.left);
    column.first = column.first * channels + sample - x * channels;
    column.second = column.second * channels + sample - x * channels;
    if (op.method == RESIZE_NEAREST)
        blend_column<true>(column, rows + first, count, border.pad, out, pitch);
    else
        blend_column<false>(column, rows + first, count, border.pad, out, pitch);
}

#endif

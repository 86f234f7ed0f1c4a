/* Each block does one tile. A thread keeps to one column, so it works out that column's taps once.
 */
#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/fused.h"

namespace
{

constexpr unsigned BANDS = BLOCK_THREADS / FUSED_TILE_COLUMNS;
constexpr unsigned BAND_ROWS = FUSED_TILE_ROWS / BANDS;
/* The loads for this many rows are in flight together. */
constexpr unsigned GROUP_ROWS = 2;

struct Tables {
    uint32_t bits[3][256];
    resize_tap rows[FUSED_TILE_ROWS];
};

template <bool is_yuv, uint32_t sample_bytes>
__device__ void run_column(const fused_op &shared, const Tables &tables, uint32_t x, uint32_t top)
{
    /* This is a copy in registers, so that the compiler knows that no store changes it. */
    const fused_op op = shared;
    const resize_tap column = resize_tap_at(&op.resize.across, op.resize.method, x);
    const uint32_t first = threadIdx.x / FUSED_TILE_COLUMNS * BAND_ROWS;
    const uint32_t end = min(first + BAND_ROWS, op.resize.pixels.bottom - top);

    for (uint32_t group = first; group < end; group += GROUP_ROWS) {
        uint32_t made[GROUP_ROWS][3];

#pragma unroll
        for (uint32_t i = 0; i < GROUP_ROWS; i++) {
            const resize_tap row = tables.rows[group + i];
            const colour upper = fused_across(&op.convert, is_yuv, &column, row.first);
            const colour lower = fused_across(&op.convert, is_yuv, &column, row.second);

#pragma unroll
            for (uint32_t c = 0; c < 3; c++)
                made[i][c] = tables.bits[c][resize_mix_down(&row, upper.of[c], lower.of[c])];
        }
#pragma unroll
        for (uint32_t i = 0; i < 3 * GROUP_ROWS; i++)
            if (group + i / 3 < end)
                fused_store(&op, sample_bytes, i % 3, x, top + group + i / 3, made[i / 3][i % 3]);
    }
}

template <bool is_yuv>
__device__ void run_for_output(const fused_op &op, const Tables &tables, uint32_t x, uint32_t top)
{
    if (op.tensor.sample_bytes == sizeof(float))
        run_column<is_yuv, sizeof(float)>(op, tables, x, top);
    else if (op.tensor.sample_bytes == sizeof(uint16_t))
        run_column<is_yuv, sizeof(uint16_t)>(op, tables, x, top);
    else if (op.tensor.sample_bytes)
        run_column<is_yuv, sizeof(uint8_t)>(op, tables, x, top);
    else
        run_column<is_yuv, 0>(op, tables, x, top);
}

__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    fused_kernel(fused_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ fused_op op;
    __shared__ Tables tables;
    const auto tile = static_cast<uint32_t>(load_op(&op, ops, op_count, tile_count));
    const uint32_t width = op.resize.pixels.width;
    const uint32_t across = (width + FUSED_TILE_COLUMNS - 1) / FUSED_TILE_COLUMNS;
    const uint32_t x = tile % across * FUSED_TILE_COLUMNS + threadIdx.x % FUSED_TILE_COLUMNS;
    const uint32_t top = op.resize.pixels.top + tile / across * FUSED_TILE_ROWS;

    static_assert(BLOCK_THREADS == 256, "a thread a sample");
    for (uint32_t c = 0; c < 3; c++)
        tables.bits[c][threadIdx.x] = fused_bits(&op, c, static_cast<uint8_t>(threadIdx.x));
    if (threadIdx.x < FUSED_TILE_ROWS)
        tables.rows[threadIdx.x] = resize_tap_at(
            &op.resize.down, op.resize.method, min(top + threadIdx.x, op.resize.pixels.height - 1));
    __syncthreads();
    if (x >= width)
        return;
    if (op.convert.route == CONVERT_YUV_TO_COLOUR)
        run_for_output<true>(op, tables, x, top);
    else
        run_for_output<false>(op, tables, x, top);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<fused_op>(fused_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code fused_cuda = {start};

/* Each block does one tile. It filters the rows into shared memory, and then filters the columns.
 */
#include "kernels/backend/cuda/tiles.cuh"

#include "kernels/steps/image/window.h"

namespace
{

__global__ void __launch_bounds__(BLOCK_THREADS)
    window_kernel(window_op *ops, uint64_t op_count, uint64_t tile_count)
{
    constexpr unsigned ROWS_AT_ONCE = BLOCK_THREADS / WINDOW_TILE;
    __shared__ window_op op;
    __shared__ uint16_t across[WINDOW_TILE + WINDOW_SIDE_MAX - 1][WINDOW_TILE];
    const uint64_t tile = load_op(&op, ops, op_count, tile_count);
    const window_parameters *window = &op.parameters;
    const uint32_t operation = window->operation;
    const uint64_t tiles_a_row = count_tiles(op.pixels.width, WINDOW_TILE);
    const uint32_t column = threadIdx.x % WINDOW_TILE;
    const uint32_t x = static_cast<uint32_t>(tile % tiles_a_row) * WINDOW_TILE + column;
    const uint32_t top = static_cast<uint32_t>(tile / tiles_a_row) * WINDOW_TILE;
    const uint32_t rows = x < op.pixels.width ? min(WINDOW_TILE, op.pixels.height - top) : 0;
    const uint32_t pixel = x / op.channels;
    const uint32_t channel = x % op.channels;
    const uint32_t width = op.pixels.width / op.channels;

    for (uint32_t row = threadIdx.x / WINDOW_TILE; rows && row < rows + window->side - 1;
         row += ROWS_AT_ONCE) {
        const uint32_t y = window_source(window, top, row, op.pixels.height);
        uint32_t total = window_start(operation);

        for (uint32_t tap = 0; tap < window->side; tap++)
            total = window_add(
                operation, total,
                sample_in(&op.pixels,
                          window_source(window, pixel, tap, width) * op.channels + channel, y),
                window_weight(window, tap));
        across[row][column] = static_cast<uint16_t>(total);
    }
    __syncthreads();
    for (uint32_t row = threadIdx.x / WINDOW_TILE; row < rows; row += ROWS_AT_ONCE) {
        uint32_t total = window_start(operation);

        for (uint32_t tap = 0; tap < window->side; tap++)
            total =
                window_add(operation, total, across[row + tap][column], window_weight(window, tap));
        *sample_out(&op.pixels, x, top + row) = window_finish(operation, total);
    }
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<window_op>(window_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code window_cuda = {start};

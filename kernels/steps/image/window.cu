/* Each block does one tile. It filters down the columns into shared memory, and then across the
 * rows. A thread takes all of the tile's rows at once, so that each load serves several of them. */
#include "kernels/backend/cuda/tiles.cuh"

#include "kernels/steps/image/window.h"

namespace
{

constexpr unsigned ROWS = WINDOW_TILE_ROWS;
constexpr unsigned INPUT_ROWS_MAX = ROWS + WINDOW_SIDE_MAX - 1;

/* One value for each of the tile's rows. */
struct alignas(8) Column {
    uint16_t of[ROWS];
};

/* An unrolled loop may read ahead past the weights, and drop what it read. The spare entries keep
 * such reads away from memory that is being written. */
struct Tile {
    Column columns[WINDOW_TILE_WIDTH + 3 * (WINDOW_SIDE_MAX - 1)];
    uint32_t input_rows[INPUT_ROWS_MAX];
    Column
        weights[INPUT_ROWS_MAX + 8]; /* what an input row counts for in each of the tile's rows */
};

/* Outside a blur, a weight only says whether the row is in the window. */
template <uint32_t operation>
__device__ void list_rows(const window_op &op, Tile &tile, uint32_t top)
{
    const window_parameters *window = &op.parameters;

    for (uint32_t i = threadIdx.x; i < ROWS + window->side - 1; i += BLOCK_THREADS) {
        tile.input_rows[i] = window_source(window, top, i, op.pixels.height);
        for (uint32_t row = 0; row < ROWS; row++)
            tile.weights[i].of[row] =
                static_cast<uint16_t>(i - row >= window->side    ? 0
                                      : operation == WINDOW_BLUR ? window_weight(window, i - row)
                                                                 : 1);
    }
}

template <uint32_t operation>
__device__ Column filter_down(const window_op &op, const Tile &tile, uint32_t x)
{
    const uint8_t *in = op.pixels.in + x;
    const uint64_t pitch = op.pixels.in_pitch;
    const uint32_t count = ROWS + op.parameters.side - 1;
    uint32_t totals[ROWS];
    Column column;

    for (uint32_t &total : totals)
        total = window_start(operation);
#pragma unroll 4
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t value = in[tile.input_rows[i] * pitch];
        const Column weights = tile.weights[i];

        for (uint32_t row = 0; row < ROWS; row++)
            if (operation == WINDOW_BLUR || weights.of[row])
                totals[row] = window_add(operation, totals[row], value, weights.of[row]);
    }
    for (uint32_t row = 0; row < ROWS; row++)
        column.of[row] = static_cast<uint16_t>(totals[row]);
    return column;
}

/* `x` is in the tile, which starts at `left`. */
template <uint32_t operation>
__device__ void filter_across(const window_op &op, const Tile &tile, uint32_t left, uint32_t x,
                              uint32_t top)
{
    uint32_t totals[ROWS];

    for (uint32_t &total : totals)
        total = window_start(operation);
#pragma unroll 4
    for (uint32_t tap = 0; tap < op.parameters.side; tap++) {
        const Column column = tile.columns[x + tap * op.channels];
        const uint32_t weight = tile.weights[tap].of[0];

        for (uint32_t row = 0; row < ROWS; row++)
            totals[row] = window_add(operation, totals[row], column.of[row], weight);
    }
    for (uint32_t row = 0; row < ROWS; row++)
        if (top + row < op.pixels.bottom)
            *sample_out(&op.pixels, left + x, top + row) = window_finish(operation, totals[row]);
}

template <uint32_t operation>
__device__ void run_tile(const window_op &op, Tile &tile, uint32_t left, uint32_t top)
{
    const uint32_t channels = op.channels;
    const uint32_t count = min(WINDOW_TILE_WIDTH, op.pixels.width - left);
    const auto pixel_of = [=](uint32_t sample) { return channels == 1 ? sample : sample / 3; };

    list_rows<operation>(op, tile, top);
    __syncthreads();
    for (uint32_t x = threadIdx.x; x < count + (op.parameters.side - 1) * channels;
         x += BLOCK_THREADS) {
        const uint32_t source =
            window_source(&op.parameters, pixel_of(left), pixel_of(x), pixel_of(op.pixels.width));

        tile.columns[x] =
            filter_down<operation>(op, tile, source * channels + x - pixel_of(x) * channels);
    }
    __syncthreads();
    for (uint32_t x = threadIdx.x; x < count; x += BLOCK_THREADS)
        filter_across<operation>(op, tile, left, x, top);
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    window_kernel(window_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ window_op op;
    __shared__ Tile tile;
    const auto index = static_cast<uint32_t>(load_op(&op, ops, op_count, tile_count));
    const uint32_t across = (op.pixels.width + WINDOW_TILE_WIDTH - 1) / WINDOW_TILE_WIDTH;
    const uint32_t left = index % across * WINDOW_TILE_WIDTH;
    const uint32_t top = op.pixels.top + index / across * ROWS;

    if (op.parameters.operation == WINDOW_BLUR)
        run_tile<WINDOW_BLUR>(op, tile, left, top);
    else if (op.parameters.operation == WINDOW_DILATE)
        run_tile<WINDOW_DILATE>(op, tile, left, top);
    else
        run_tile<WINDOW_ERODE>(op, tile, left, top);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<window_op>(window_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code window_cuda = {start};

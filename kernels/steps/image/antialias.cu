/* A block takes a tile of the output, and works out its columns' weights once. It then goes down
 * the input rows that the tile needs, a chunk at a time. It resizes a chunk across into shared
 * memory, and adds that to the sums of the output rows, which stay in registers.
 *
 * In the pass across, a warp takes an input row. If the tile has fewer columns than a warp has
 * threads, neighbouring threads share the taps of one column. In the pass down, a warp takes an
 * output row, with a thread for each column. */
#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/antialias.h"

namespace
{

constexpr unsigned CHUNK_ROWS = WARP_THREADS;
/* In both passes, a warp has this many rows. */
constexpr unsigned WARP_ROWS = CHUNK_ROWS / BLOCK_WARPS;
/* The weights of this many of a thread's taps are kept. Any more are worked out for each chunk. */
constexpr unsigned KEPT_TAPS = 96;

static_assert(ANTIALIAS_TILE_SIDE == WARP_THREADS, "a thread a column, and WARP_ROWS rows a warp");
static_assert(ANTIALIAS_SHARED_PIXELS_MAX <= BLOCK_THREADS, "a thread a pixel");

struct Tables {
    /* A window outside the tile has no taps. */
    antialias_window columns[ANTIALIAS_TILE_SIDE];
    antialias_window rows[ANTIALIAS_TILE_SIDE];
    uint32_t weights[KEPT_TAPS][WARP_THREADS];
    uint32_t chunk[CHUNK_ROWS][ANTIALIAS_TILE_SIDE]; /* a pixel in each word, a byte a channel */
};

struct Tile {
    uint32_t left;
    uint32_t top;
    uint32_t columns;
    uint32_t rows;
    uint32_t part; /* of the tiles that share its pixel */
};

__device__ Tile find_tile(const antialias_task &task, uint32_t index)
{
    const uint32_t across = (task.pixels.width + task.tile_columns - 1) / task.tile_columns;
    const uint32_t place = index / task.tiles_a_pixel;
    const uint32_t left = place % across * task.tile_columns;
    const uint32_t top = task.pixels.top + place / across * task.tile_rows;

    return {left, top, min(task.tile_columns, task.pixels.width - left),
            min(task.tile_rows, task.pixels.bottom - top), index % task.tiles_a_pixel};
}

__device__ void fill_tables(Tables &tables, const antialias_task &task, const Tile &tile)
{
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const unsigned sharers = WARP_THREADS / task.tile_columns;

    if (warp == 0)
        tables.columns[lane] = lane < tile.columns
                                   ? antialias_window_at(task.filter, task.in_width,
                                                         task.pixels.width, tile.left + lane)
                                   : antialias_window{};
    if (warp == 1)
        tables.rows[lane] = lane < tile.rows
                                ? antialias_window_at(task.filter, task.in_height,
                                                      task.pixels.height, tile.top + lane)
                                : antialias_window{};
    __syncthreads();

    const antialias_window window = tables.columns[lane / sharers];
    for (unsigned i = warp; i < KEPT_TAPS && i * sharers + lane % sharers < window.count;
         i += BLOCK_WARPS)
        tables.weights[i][lane] = antialias_weight(&window, i * sharers + lane % sharers);
    __syncthreads();
}

/* Resizes the input rows from `first` to before `end` into the chunk. */
template <unsigned channels>
__device__ void resize_across(Tables &tables, const antialias_task &task, uint32_t first,
                              uint32_t end)
{
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const unsigned sharers = WARP_THREADS / task.tile_columns;
    const antialias_window &window = tables.columns[lane / sharers];
    const uint32_t count = window.count;
    const uint8_t *in[WARP_ROWS];
    uint32_t sums[WARP_ROWS][channels] = {};

    if (first + warp * WARP_ROWS >= end)
        return;
        /* Past the end, the last row is done again, and nothing reads that. */
#pragma unroll
    for (unsigned row = 0; row < WARP_ROWS; row++)
        in[row] = task.pixels.in +
                  min(first + warp * WARP_ROWS + row, end - 1) * task.pixels.in_pitch +
                  window.first * channels;
    for (uint32_t i = 0, tap = lane % sharers; tap < count; i++, tap += sharers) {
        const uint32_t weight =
            i < KEPT_TAPS ? tables.weights[i][lane] : antialias_weight(&window, tap);

#pragma unroll
        for (unsigned row = 0; row < WARP_ROWS; row++)
#pragma unroll
            for (unsigned c = 0; c < channels; c++)
                sums[row][c] += weight * in[row][tap * channels + c];
    }
#pragma unroll
    for (unsigned row = 0; row < WARP_ROWS; row++) {
        uint32_t pixel = 0;

#pragma unroll
        for (unsigned c = 0; c < channels; c++) {
            for (unsigned distance = sharers / 2; distance; distance /= 2)
                sums[row][c] += __shfl_xor_sync(WHOLE_WARP, sums[row][c], distance);
            pixel |= uint32_t{antialias_round(sums[row][c])} << 8 * c;
        }
        if (lane % sharers == 0)
            tables.chunk[warp * WARP_ROWS + row][lane / sharers] = pixel;
    }
}

/* Adds the chunk to the sums of one output row. All of a warp calls this with the same window. */
template <unsigned channels>
__device__ void add_down(const Tables &tables, const antialias_window &window, unsigned column,
                         uint32_t first, uint32_t end, uint32_t (&sums)[channels])
{
    const uint32_t from = max(first, window.first);
    const uint32_t to = min(end, window.first + window.count);

    if (from >= to)
        return;

    /* Each thread works out the weight of one row, and passes it round. */
    const uint32_t own =
        antialias_weight(&window, min(from + threadIdx.x % WARP_THREADS, to - 1) - window.first);
    for (uint32_t y = from; y < to; y++) {
        const uint32_t weight = __shfl_sync(WHOLE_WARP, own, static_cast<int>(y - from));
        const uint32_t pixel = tables.chunk[y - first][column];

#pragma unroll
        for (unsigned c = 0; c < channels; c++)
            sums[c] += weight * (pixel >> 8 * c & UINT8_MAX);
    }
}

/* For a tile that has a part of one pixel, whose sums are in thread 0. The op's last tile writes
 * all of its pixels. */
template <unsigned channels>
__device__ void add_to_totals(antialias_op *op, const antialias_task &task, const Tile &tile,
                              const uint32_t (&sums)[channels])
{
    const uint32_t width = task.pixels.width;
    const uint64_t pixels = pixel_op_count(&task.pixels);

    if (threadIdx.x == 0)
        for (unsigned c = 0; c < channels; c++)
            atomicAdd(&op->totals[(tile.top - task.pixels.top) * width + tile.left][c], sums[c]);
    if (!is_last_tile(&op->tiles_done, pixels * task.tiles_a_pixel) || threadIdx.x >= pixels)
        return;

    const volatile uint32_t *totals = op->totals[threadIdx.x];
    for (unsigned c = 0; c < channels; c++)
        *sample_out(&task.pixels, threadIdx.x % width * channels + c,
                    task.pixels.top + threadIdx.x / width) = antialias_round(totals[c]);
}

template <unsigned channels>
__device__ void run_tile(Tables &tables, antialias_op *op, const antialias_task &task,
                         const Tile &tile)
{
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const uint32_t in_top = tables.rows[0].first;
    const uint32_t in_bottom = tables.rows[tile.rows - 1].first + tables.rows[tile.rows - 1].count;
    const uint32_t part_rows = (in_bottom - in_top + task.tiles_a_pixel - 1) / task.tiles_a_pixel;
    const uint32_t part_top = in_top + tile.part * part_rows;
    const uint32_t part_bottom = min(part_top + part_rows, in_bottom);
    uint32_t sums[WARP_ROWS][channels] = {};

    for (uint32_t first = part_top; first < part_bottom; first += CHUNK_ROWS) {
        const uint32_t end = min(first + CHUNK_ROWS, part_bottom);

        resize_across<channels>(tables, task, first, end);
        __syncthreads();
#pragma unroll
        for (unsigned i = 0; i < WARP_ROWS; i++)
            add_down(tables, tables.rows[i * BLOCK_WARPS + warp], min(lane, tile.columns - 1),
                     first, end, sums[i]);
        __syncthreads();
    }
    /* An op whose tiles share pixels has several tiles, so it lies in device memory. */
    if (task.tiles_a_pixel > 1) {
        add_to_totals(op, task, tile, sums[0]);
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < WARP_ROWS; i++) {
        if (lane >= tile.columns || i * BLOCK_WARPS + warp >= tile.rows)
            continue;

        uint8_t *out = sample_out(&task.pixels, (tile.left + lane) * channels,
                                  tile.top + i * BLOCK_WARPS + warp);
#pragma unroll
        for (unsigned c = 0; c < channels; c++)
            out[c] = antialias_round(sums[i][c]);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS, 3)
    antialias_kernel(antialias_op *ops, uint64_t op_count, uint64_t tile_count)
{
    __shared__ antialias_task task;
    __shared__ Tables tables;
    antialias_op *op = ops + find_op(ops, op_count, tile_count, blockIdx.x);
    const auto index = static_cast<uint32_t>(load_op(&task, &op->task));
    const Tile tile = find_tile(task, index);

    fill_tables(tables, task, tile);
    if (task.channels == 1)
        run_tile<1>(tables, op, task, tile);
    else
        run_tile<3>(tables, op, task, tile);
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    return launch_blocks<antialias_op>(antialias_kernel, work.tile_count, work, stream);
}

} // namespace

const cuda_code antialias_cuda = {start};

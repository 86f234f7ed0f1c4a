/* Each block does one tile. It filters down the columns into shared memory, and then across the
 * rows. In both passes a thread has four neighbouring samples in all of the tile's rows. What the
 * first pass makes fits 16 bits, so one instruction works on a pair of values in a word. */
#include "kernels/backend/cuda/columns.cuh"
#include "kernels/steps/image/window.h"

namespace
{

constexpr unsigned ROWS = WINDOW_TILE_ROWS;
constexpr unsigned ROW_PAIRS = ROWS / 2;
/* The tile and its border, which starts at a whole word. */
constexpr unsigned WORDS_MAX = (WINDOW_TILE_WIDTH + 3 * (WINDOW_SIDE_MAX - 1)) / WORD_SAMPLES + 2;
/* dilate and erode take at most this many taps across. For more, they first widen each one. */
constexpr unsigned TAPS_ACROSS_MAX = 6;

static_assert(WINDOW_TILE_WIDTH <= BLOCK_THREADS * WORD_SAMPLES, "a thread a word");

/* Selectors for __byte_perm. */
constexpr unsigned EVEN_BYTES = 0x4240;
constexpr unsigned ODD_BYTES = 0x4341;
constexpr unsigned LOW_BYTES = 0x6240; /* of both words' halves, in turn */
constexpr unsigned LOW_HALVES = 0x5410;
constexpr unsigned HIGH_HALVES = 0x7632;

/* One row's four samples: the first with the third, and the second with the fourth. */
struct Row {
    uint32_t pairs[2];
};

/* One sample's values in the tile's rows, each with the one below it. */
struct alignas(16) Column {
    uint32_t pairs[ROW_PAIRS];
};

struct Tile {
    /* In this order, neighbouring threads use neighbouring memory. */
    Column columns[WORD_SAMPLES][WORDS_MAX];
    uint64_t row_offsets[ROWS + WINDOW_SIDE_MAX - 1];
    uint32_t weights[WINDOW_SIDE_MAX];

    __device__ Column &column(uint32_t word, uint32_t sample)
    {
        return columns[sample % WORD_SAMPLES][word + sample / WORD_SAMPLES];
    }
};

/* window_add for each pair of a Row or a Column. */
template <uint32_t operation, typename Pairs>
__device__ void add_pairs(Pairs &totals, const Pairs &values, uint32_t weight = 1)
{
#pragma unroll
    for (unsigned i = 0; i < sizeof totals / sizeof(uint32_t); i++)
        totals.pairs[i] = operation == WINDOW_BLUR     ? totals.pairs[i] + values.pairs[i] * weight
                          : operation == WINDOW_DILATE ? __vmaxu2(totals.pairs[i], values.pairs[i])
                                                       : __vminu2(totals.pairs[i], values.pairs[i]);
}

/* Reads the tile's input rows from `first` on, but none from `end` on. */
template <unsigned count>
__device__ void read_rows(const Tile &tile, const WordColumn &column, uint32_t first, uint32_t end,
                          Row *rows)
{
    uint32_t words[count];

    column.read(words, end - first, [&](unsigned i) { return tile.row_offsets[first + i]; });
#pragma unroll
    for (unsigned i = 0; i < count; i++)
        rows[i] = {{__byte_perm(words[i], 0, EVEN_BYTES), __byte_perm(words[i], 0, ODD_BYTES)}};
}

/* This takes ROWS taps at a time, with the rows that they need in registers. */
template <uint32_t operation>
__device__ void filter_down(const Tile &tile, const WordColumn &column, uint32_t side,
                            Row (&totals)[ROWS])
{
    const uint32_t end = side + ROWS - 1;
    Row rows[2 * ROWS - 1];

    read_rows<2 * ROWS - 1>(tile, column, 0, end, rows);
#pragma unroll
    for (unsigned row = 0; row < ROWS; row++)
        totals[row] = operation == WINDOW_BLUR ? Row{} : rows[row];
    for (uint32_t first = 0;; first += ROWS) {
        if (operation != WINDOW_BLUR && first + ROWS <= side) {
            /* All of these taps include the middle row, so running extremes from there do. */
            Row above = rows[ROWS - 1];
            Row below = rows[ROWS - 1];

#pragma unroll
            for (unsigned i = 0; i < ROWS; i++) {
                add_pairs<operation>(above, rows[ROWS - 1 - i]);
                add_pairs<operation>(below, rows[ROWS - 1 + i]);
                add_pairs<operation>(totals[ROWS - 1 - i], above);
                add_pairs<operation>(totals[i], below);
            }
        } else {
#pragma unroll
            for (unsigned tap = 0; tap < ROWS && first + tap < side; tap++) {
                const uint32_t weight = tile.weights[first + tap];

#pragma unroll
                for (unsigned row = 0; row < ROWS; row++)
                    add_pairs<operation>(totals[row], rows[row + tap], weight);
            }
        }
        if (first + ROWS >= side)
            return;
#pragma unroll
        for (unsigned i = 0; i < ROWS - 1; i++)
            rows[i] = rows[ROWS + i];
        read_rows<ROWS>(tile, column, first + 2 * ROWS - 1, end, rows + ROWS - 1);
    }
}

/* Fills one word of the tile's columns. Its first sample lies at `start`, in a row that has a
 * border of `margin` pixels before it. */
template <uint32_t operation>
__device__ void fill_columns(const window_op &op, Tile &tile, uint32_t side, uint32_t word,
                             uint32_t start, uint32_t margin)
{
    const uint32_t channels = op.channels;
    const auto pixel_of = [=](uint32_t sample) { return channels == 1 ? sample : sample / 3; };
    const uint32_t inside = start - margin * channels;
    const bool is_inside = inside < op.pixels.width && inside + WORD_SAMPLES <= op.pixels.width;
    const WordColumn column =
        is_inside ? WordColumn(op.pixels, [=](unsigned i) { return inside + i; })
                  : WordColumn(op.pixels, [&](unsigned i) {
                        const uint32_t pixel = pixel_of(start + i);
                        const uint32_t source = window_source(&op.parameters, pixel - margin,
                                                              side / 2, pixel_of(op.pixels.width));

                        return (source - pixel) * channels + start + i;
                    });
    Row totals[ROWS];

    filter_down<operation>(tile, column, side, totals);
#pragma unroll
    for (unsigned sample = 0; sample < WORD_SAMPLES; sample++) {
        Column made;

#pragma unroll
        for (unsigned i = 0; i < ROW_PAIRS; i++)
            made.pairs[i] =
                __byte_perm(totals[2 * i].pairs[sample % 2], totals[2 * i + 1].pairs[sample % 2],
                            sample < 2 ? LOW_HALVES : HIGH_HALVES);
        tile.column(word, sample) = made;
    }
}

/* All of a block calls this. It joins each column with the one `distance` samples to its right. */
template <uint32_t operation>
__device__ void widen_columns(Tile &tile, uint32_t words, uint32_t distance)
{
    for (uint32_t word = threadIdx.x; word - threadIdx.x < words; word += BLOCK_THREADS) {
        Column joined[WORD_SAMPLES] = {};

#pragma unroll
        for (unsigned sample = 0; sample < WORD_SAMPLES; sample++) {
            const bool has_other = word + (sample + distance) / WORD_SAMPLES < words;

            if (word < words) {
                joined[sample] = tile.column(word, sample);
                add_pairs<operation>(joined[sample],
                                     tile.column(word, sample + (has_other ? distance : 0)));
            }
        }
        __syncthreads();
#pragma unroll
        for (unsigned sample = 0; sample < WORD_SAMPLES && word < words; sample++)
            tile.column(word, sample) = joined[sample];
    }
    __syncthreads();
}

/* These two give one sample's finished values. Its first tap is `start` samples into the thread's
 * word. Here, each column already covers `covered` taps. */
template <uint32_t operation>
__device__ Column extreme_across(const window_op &op, Tile &tile, uint32_t side, uint32_t start,
                                 uint32_t covered)
{
    const uint32_t last = side - covered;
    Column totals = tile.column(threadIdx.x, start + last * op.channels);

#pragma unroll
    for (unsigned i = 0; i < TAPS_ACROSS_MAX - 1 && i * covered < last; i++)
        add_pairs<operation>(totals, tile.column(threadIdx.x, start + i * covered * op.channels));
    return totals;
}

/* A total needs 24 bits. Whole pairs are summed as they are, and their high halves apart. Taking
 * those from the first sum leaves the low halves' sum. */
__device__ Column blur_across(const window_op &op, Tile &tile, uint32_t start)
{
    constexpr uint32_t HALF = 1U << (2 * WINDOW_WEIGHT_BITS - 1);
    const uint32_t channels = op.channels;
    Column whole = {};
    Column high = {};

#pragma unroll 2
    for (uint32_t tap = 0; tap < op.parameters.side; tap++) {
        const Column column = tile.column(threadIdx.x, start + tap * channels);
        const uint32_t weight = tile.weights[tap];

        add_pairs<WINDOW_BLUR>(whole, column, weight);
        for (unsigned i = 0; i < ROW_PAIRS; i++)
            high.pairs[i] += (column.pairs[i] >> 16) * weight;
    }
    for (unsigned i = 0; i < ROW_PAIRS; i++)
        whole.pairs[i] = __byte_perm(whole.pairs[i] - (high.pairs[i] << 16) + HALF,
                                     high.pairs[i] + HALF, HIGH_HALVES);
    return whole;
}

__device__ void store_rows(const window_op &op, const Column (&made)[WORD_SAMPLES], uint32_t x,
                           uint32_t top)
{
    uint32_t words[ROWS];

#pragma unroll
    for (unsigned row = 0; row < ROWS; row++) {
        const auto two = [&](unsigned first) {
            return __byte_perm(made[first].pairs[row / 2], made[first + 1].pairs[row / 2],
                               LOW_BYTES);
        };

        words[row] = __byte_perm(two(0), two(2), row % 2 ? HIGH_HALVES : LOW_HALVES);
    }
    if (op.has_threshold) {
#pragma unroll
        for (unsigned row = 0; row < ROWS; row++)
            words[row] = __vcmpgtu4(words[row], op.level * 0x01010101U);
    }
    store_word_column(op.pixels, x, top, words);
}

/* With a constant side, the compiler leaves out the rows and taps that are not needed. */
template <uint32_t operation, uint32_t constant_side = 0>
__device__ void filter_tile(const window_op &op, Tile &tile, uint32_t left, uint32_t top)
{
    const uint32_t side = constant_side ? constant_side : op.parameters.side;
    const uint32_t count = min(WINDOW_TILE_WIDTH, op.pixels.width - left);
    /* The border is rounded up to 4 pixels, so that its words line up with the picture's. */
    const uint32_t margin = (side / 2 + WORD_SAMPLES - 1) / WORD_SAMPLES * WORD_SAMPLES;
    const uint32_t first = left + (margin - side / 2) * op.channels;
    const uint32_t lead = first % WORD_SAMPLES;
    const uint32_t words = (lead + count + (side - 1) * op.channels - 1) / WORD_SAMPLES + 1;
    uint32_t covered = 1;
    /* Samples past the row's end come out with any value, and are not stored. */
    Column made[WORD_SAMPLES];

    for (uint32_t word = threadIdx.x; word < words; word += BLOCK_THREADS)
        fill_columns<operation>(op, tile, side, word, first - lead + word * WORD_SAMPLES, margin);
    __syncthreads();
    for (; operation != WINDOW_BLUR && covered * TAPS_ACROSS_MAX < side; covered *= 2)
        widen_columns<operation>(tile, words, covered * op.channels);
    if (threadIdx.x * WORD_SAMPLES >= count)
        return;
#pragma unroll
    for (unsigned sample = 0; sample < WORD_SAMPLES; sample++)
        made[sample] = operation == WINDOW_BLUR
                           ? blur_across(op, tile, lead + sample)
                           : extreme_across<operation>(op, tile, side, lead + sample, covered);
    store_rows(op, made, left + threadIdx.x * WORD_SAMPLES, top);
}

__device__ void run_tile(const window_op &op, uint32_t index)
{
    __shared__ Tile tile;
    const window_parameters *window = &op.parameters;
    const uint32_t across = (op.pixels.width - 1) / WINDOW_TILE_WIDTH + 1;
    const uint32_t left = index % across * WINDOW_TILE_WIDTH;
    const uint32_t top = op.pixels.top + index / across * ROWS;

#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < ROWS + window->side - 1; i += BLOCK_THREADS)
        tile.row_offsets[i] = window_source(window, top, i, op.pixels.height) * op.pixels.in_pitch;
    if (threadIdx.x < window->side)
        tile.weights[threadIdx.x] = window_weight(window, threadIdx.x);
    __syncthreads();
    if (window->operation == WINDOW_BLUR)
        filter_tile<WINDOW_BLUR>(op, tile, left, top);
    else if (window->side == 3 && window->operation == WINDOW_DILATE)
        filter_tile<WINDOW_DILATE, 3>(op, tile, left, top);
    else if (window->side == 3)
        filter_tile<WINDOW_ERODE, 3>(op, tile, left, top);
    else if (window->operation == WINDOW_DILATE)
        filter_tile<WINDOW_DILATE>(op, tile, left, top);
    else
        filter_tile<WINDOW_ERODE>(op, tile, left, top);
}

} // namespace

const cuda_code window_cuda = {launch_each_tile<window_op, run_tile>};

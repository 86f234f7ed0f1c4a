/* A tile of a resize by area, where an output pixel covers few input pixels. It is made in bands of
 * rows. The block sums down the input's columns into shared memory, and then across.
 *
 * Lengths are in the units of the op's `widths` and `heights`, so every overlap is an integer. A
 * column's sum is a `Sum`, and a whole area's is a `Total`. For most sizes they need only 16 and 32
 * bits, which halves the work. */
#ifndef KERNELS_STEPS_IMAGE_SMALL_AREAS_CUH
#define KERNELS_STEPS_IMAGE_SMALL_AREAS_CUH

#include "kernels/backend/cuda/columns.cuh"
#include "kernels/steps/image/resize.h"

static_assert(AREA_TILE_SAMPLES == BLOCK_THREADS * WORD_SAMPLES, "a thread a word");

template <typename Sum> union AreaSums {
    static constexpr unsigned ROWS = AREA_TILE_ROWS * sizeof(uint16_t) / sizeof(Sum);
    using Word = Bytes<WORD_SAMPLES * sizeof(Sum)>;

    Sum of_sample[ROWS][AREA_TILE_SAMPLES];
    typename Word::Vector of_word[ROWS][BLOCK_THREADS];
};

/* The input pixels under some output pixels, along one axis. */
struct AreaExtent {
    uint32_t first;
    uint32_t count;
    uint32_t skipped; /* the length of the first one that lies before those output pixels */
};

template <typename Total>
__device__ AreaExtent find_extent(area_lengths lengths, uint32_t first, uint32_t count)
{
    const Total start = Total{first} * lengths.out;
    const auto skipped = static_cast<uint32_t>(start % lengths.in);

    return {static_cast<uint32_t>(start / lengths.in),
            (skipped + count * lengths.out - 1) / lengths.in + 1, skipped};
}

/* Each input row is read once. One that two output rows share is divided between them. */
template <typename Sum>
__device__ void sum_areas_down(const resize_op &op, const WordColumn &column, AreaExtent rows,
                               AreaSums<Sum> &sums)
{
    constexpr unsigned GROUP_ROWS = 16;
    const uint64_t pitch = op.pixels.in_pitch;
    const area_lengths lengths = op.heights;
    auto *made = &sums.of_word[0][threadIdx.x];
    typename AreaSums<Sum>::Word totals = {};
    uint32_t offered = lengths.in - rows.skipped;
    uint32_t wanted = lengths.out;

#pragma unroll 1
    for (uint32_t group = 0; group < rows.count; group += GROUP_ROWS) {
        const uint32_t count = rows.count - group;
        uint32_t words[GROUP_ROWS];

        column.read_down(words, count, rows.first + group, pitch);
#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS && i < count; i++, offered = lengths.in) {
            /* This gives the samples of one word of the sums, each as a Sum. */
            const auto samples = [&](unsigned at) {
                return __byte_perm(words[i], 0,
                                   sizeof(Sum) == 2 ? 0x4140 + 0x202 * at : 0x4440 + at);
            };
            const uint32_t taken = min(offered, wanted);

            for (unsigned at = 0; at < totals.WORDS; at++)
                totals.words[at] += samples(at) * taken;
            wanted -= taken;
            if (wanted)
                continue;
            *made = totals.vectors[0];
            made += BLOCK_THREADS;
            for (unsigned at = 0; at < totals.WORDS; at++)
                totals.words[at] = samples(at) * (offered - taken);
            wanted = lengths.out - (offered - taken);
        }
    }
}

/* Makes one output sample in `count` rows. Its area begins `start` units into the input pixel whose
 * sample is at `place` in `sums`. */
template <typename Sum, typename Total>
__device__ void sum_areas_across(const resize_op &op, const AreaSums<Sum> &sums, uint32_t place,
                                 uint32_t start, uint8_t *out, uint32_t count)
{
    const area_lengths lengths = op.widths;
    const Total area = Total{lengths.out} * op.heights.out;
    const float inverse = __fdividef(1, static_cast<float>(area));
    const uint32_t halves = resize_halves(&op);
    const uint32_t channels = op.channels;
    const uint64_t pitch = op.pixels.out_pitch;
    uint32_t offered = lengths.in - start % lengths.in;
    Total totals[AreaSums<Sum>::ROWS] = {};

    place += start / lengths.in * channels;
#pragma unroll 1
    for (uint32_t wanted = lengths.out; wanted; place += channels, offered = lengths.in) {
        const uint32_t taken = min(offered, wanted);

        for (unsigned row = 0; row < sums.ROWS; row++)
            totals[row] += Total{sums.of_sample[row][place]} * taken;
        wanted -= taken;
    }
    /* This equals resize_area_mean. A float gives the mean to within 1, and the remainder says
     * whether to go up. */
#pragma unroll
    for (unsigned row = 0; row < sums.ROWS; row++, out += pitch) {
        const auto near = static_cast<uint32_t>(static_cast<float>(totals[row]) * inverse);
        const Total past_half = 2 * (totals[row] - near * area) - area + ((near | halves) & 1);

        if (row < count)
            *out = static_cast<uint8_t>(near +
                                        (static_cast<std::make_signed_t<Total>>(past_half) > 0));
    }
}

template <typename Sum, typename Total>
__device__ void sum_areas(const resize_op &op, AreaSums<Sum> &sums, uint32_t tile)
{
    const uint32_t channels = op.channels;
    const uint32_t across = (op.pixels.width - 1) / op.tile_columns + 1;
    const uint32_t left = tile % across * op.tile_columns;
    const uint32_t top = op.pixels.top + tile / across * AREA_TILE_ROWS;
    const uint32_t bottom = min(top + AREA_TILE_ROWS, op.pixels.bottom);
    const uint32_t width = min(uint32_t{op.tile_columns}, op.pixels.width - left);
    const AreaExtent columns = find_extent<Total>(op.widths, left, width);
    const uint32_t lead = columns.first * channels % WORD_SAMPLES;
    const uint32_t own = columns.first * channels - lead + threadIdx.x * WORD_SAMPLES;
    const uint32_t last = op.across.length * channels - 1;

#pragma unroll
    for (uint32_t band = 0; band < AREA_TILE_ROWS && top + band < bottom; band += sums.ROWS) {
        const uint32_t y = top + band;
        const uint32_t height = min(bottom - y, uint32_t{sums.ROWS});

        if (band)
            __syncthreads();
        if (own < (columns.first + columns.count) * channels)
            sum_areas_down(op,
                           WordColumn(op.pixels, [=](unsigned i) { return min(own + i, last); }),
                           find_extent<Total>(op.heights, y, height), sums);
        __syncthreads();
#pragma unroll 1
        for (uint32_t sample = threadIdx.x; sample < width * channels; sample += BLOCK_THREADS) {
            const uint32_t x = channels == 1 ? sample : sample / 3;

            sum_areas_across<Sum, Total>(op, sums, lead + sample - x * channels,
                                         columns.skipped + x * op.widths.out,
                                         resize_output(&op, left, y) + sample, height);
        }
    }
}

/* All of a block calls this. */
static inline __device__ void small_areas_tile(const resize_op &op, uint32_t tile)
{
    __shared__ union {
        AreaSums<uint16_t> narrow;
        AreaSums<uint32_t> wide;
    } sums;

    /* With these lengths, a total and every position stay below 2^32. */
    if (op.heights.out <= UINT16_MAX / UINT8_MAX && op.across.length <= INT16_MAX)
        sum_areas<uint16_t, uint32_t>(op, sums.narrow, tile);
    else
        sum_areas<uint32_t, uint64_t>(op, sums.wide, tile);
}

#endif

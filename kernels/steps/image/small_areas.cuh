/* A tile of a resize by area, where an output pixel covers few input pixels. It is made in bands of
 * a few rows. The block sums down the input's columns into shared memory, and then across.
 *
 * Lengths are in the units of resize_area_sum. An input pixel is as long as the output has pixels,
 * and an output pixel is as long as the input has pixels. */
#ifndef KERNELS_STEPS_IMAGE_SMALL_AREAS_CUH
#define KERNELS_STEPS_IMAGE_SMALL_AREAS_CUH

#include "kernels/backend/cuda/columns.cuh"
#include "kernels/steps/image/resize.h"

constexpr unsigned AREA_BAND_ROWS = 4;
static_assert(AREA_TILE_SAMPLES == BLOCK_THREADS * WORD_SAMPLES, "a thread a word");

/* A sum is at most 255 times the input's height. */
union AreaSums {
    uint32_t of_sample[AREA_BAND_ROWS][AREA_TILE_SAMPLES];
    uint4 of_word[AREA_BAND_ROWS][BLOCK_THREADS];
};

/* The input pixels under some output pixels, along one axis. */
struct AreaExtent {
    uint32_t first;
    uint32_t count;
    uint32_t skipped; /* the length of the first one that lies before those output pixels */
};

static inline __device__ AreaExtent find_extent(uint32_t in, uint32_t out, uint32_t first,
                                                uint32_t count)
{
    const uint64_t start = uint64_t{first} * in;
    const auto skipped = static_cast<uint32_t>(start % out);

    return {static_cast<uint32_t>(start / out), (skipped + count * in - 1) / out + 1, skipped};
}

/* Each input row is read once. One that two output rows share is divided between them. */
static inline __device__ void sum_areas_down(const resize_op &op, const WordColumn &column,
                                             AreaExtent rows, AreaSums &sums)
{
    constexpr unsigned GROUP_ROWS = 16;
    const uint64_t pitch = op.pixels.in_pitch;
    const uint32_t unit = op.pixels.height;
    const uint32_t length = op.down.length;
    uint32_t offered = unit - rows.skipped;
    uint32_t wanted = length;
    uint32_t totals[WORD_SAMPLES] = {};
    uint32_t made = 0;

#pragma unroll 1
    for (uint32_t group = 0; group < rows.count; group += GROUP_ROWS) {
        const uint64_t start = (rows.first + group) * pitch;
        uint32_t words[GROUP_ROWS];

        column.read(words, rows.count - group, [=](unsigned i) { return start + i * pitch; });
#pragma unroll
        for (unsigned i = 0; i < GROUP_ROWS && group + i < rows.count; i++, offered = unit) {
            const Bytes<WORD_SAMPLES> samples = {{{words[i]}}};
            const uint32_t taken = min(offered, wanted);

            for (unsigned s = 0; s < WORD_SAMPLES; s++)
                totals[s] += samples[s] * taken;
            wanted -= taken;
            if (wanted)
                continue;
            sums.of_word[made++][threadIdx.x] =
                make_uint4(totals[0], totals[1], totals[2], totals[3]);
            for (unsigned s = 0; s < WORD_SAMPLES; s++)
                totals[s] = samples[s] * (offered - taken);
            wanted = length - (offered - taken);
        }
    }
}

/* Sums across for one output sample in each of the band's rows. Its area begins `start` units into
 * the input pixel whose sample is at `place` in `sums`. */
static inline __device__ void sum_areas_across(const resize_op &op, const AreaSums &sums,
                                               uint32_t place, uint32_t start,
                                               uint64_t (&totals)[AREA_BAND_ROWS])
{
    const uint32_t unit = op.pixels.width;
    uint32_t offered = unit - start % unit;

    place += start / unit * op.channels;
    for (uint32_t wanted = op.across.length; wanted; place += op.channels, offered = unit) {
        const uint32_t taken = min(offered, wanted);

        for (unsigned row = 0; row < AREA_BAND_ROWS; row++)
            totals[row] += uint64_t{sums.of_sample[row][place]} * taken;
        wanted -= taken;
    }
}

/* All of a block calls this. */
static inline __device__ void small_areas_tile(const resize_op &shared, uint32_t tile)
{
    __shared__ AreaSums sums;
    /* This is a copy in registers, so that the compiler knows that no store changes it. */
    const resize_op op = shared;
    const uint32_t channels = op.channels;
    const uint32_t across = (op.pixels.width - 1) / op.tile_columns + 1;
    const uint32_t left = tile % across * op.tile_columns;
    const uint32_t top = op.pixels.top + tile / across * AREA_TILE_ROWS;
    const uint32_t bottom = min(top + AREA_TILE_ROWS, op.pixels.bottom);
    const uint32_t width = min(uint32_t{op.tile_columns}, op.pixels.width - left);
    const AreaExtent columns = find_extent(op.across.length, op.pixels.width, left, width);
    const uint32_t lead = columns.first * channels % WORD_SAMPLES;
    const uint32_t own = columns.first * channels - lead + threadIdx.x * WORD_SAMPLES;
    const uint32_t last = op.across.length * channels - 1;
    const WordColumn column(op.pixels, [=](unsigned i) { return min(own + i, last); });

    for (uint32_t y = top; y < bottom; y += AREA_BAND_ROWS) {
        const uint32_t height = min(AREA_BAND_ROWS, bottom - y);

        if (own < (columns.first + columns.count) * channels)
            sum_areas_down(op, column, find_extent(op.down.length, op.pixels.height, y, height),
                           sums);
        __syncthreads();
        for (uint32_t sample = threadIdx.x; sample < width * channels; sample += BLOCK_THREADS) {
            const uint32_t x = channels == 1 ? sample : sample / 3;
            uint64_t totals[AREA_BAND_ROWS] = {};

            sum_areas_across(op, sums, lead + sample - x * channels,
                             columns.skipped + x * op.across.length, totals);
            for (unsigned row = 0; row < AREA_BAND_ROWS; row++)
                if (row < height)
                    resize_output(&op, left, y + row)[sample] = resize_area_mean(&op, totals[row]);
        }
        __syncthreads();
    }
}

#endif

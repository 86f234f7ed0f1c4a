#include "kernels/steps/reduce/histogram.h"

#include "kernels/steps/step.h"

#include <string.h>

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    (void)options;
    *(struct histogram_op *)op = (struct histogram_op){0};
    reduce_op_describe(op, in, out);
    return count_tiles(in->size, HISTOGRAM_TILE_BYTES);
}

static void run_on_cpu(const void *untyped)
{
    const struct reduce_op op = *(const struct reduce_op *)untyped;
    /* There are four sets of bins, so that a run of equal bytes does not wait on one counter. */
    uint64_t bins[4][HISTOGRAM_BINS] = {0};

    for (uint64_t i = 0; i < op.size; i++)
        bins[i % 4][op.in[i]]++;
    for (unsigned bin = 0; bin < HISTOGRAM_BINS; bin++)
        op.partial[bin] = bins[0][bin] + bins[1][bin] + bins[2][bin] + bins[3][bin];
}

static void merge(uint64_t *total, const uint64_t *next)
{
    for (unsigned bin = 0; bin < HISTOGRAM_BINS; bin++)
        total[bin] += next[bin];
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    memcpy(record, partial, HISTOGRAM_BINS * sizeof *record);
}

const struct step_kind step_histogram = {
    .spec = &histogram_spec,
    .code = STEP_CODE(histogram),
    .needs_packed_input = true,
    .streams = true,
    .partial_words = HISTOGRAM_BINS,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .speed = {1, 500},
    .describe = describe,
    .merge = merge,
    .finish = finish,
};

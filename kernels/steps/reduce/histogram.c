#include "kernels/steps/reduce/histogram.h"

#include "kernels/steps/step.h"

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters, (void)in, (void)error;
    *out = (struct shape){.size = HISTOGRAM_BINS * sizeof(uint64_t), .format = FORMAT_HISTOGRAM};
    return STATUS_OK;
}

static uint64_t describe(void *op, const void *parameters, const struct view *in,
                         const struct view *out)
{
    (void)parameters;
    *(struct histogram_op *)op = (struct histogram_op){0};
    reduce_op_describe(op, in, out);
    return count_tiles(in->shape.size, HISTOGRAM_TILE_BYTES);
}

static void run_on_cpu(const void *untyped)
{
    const struct reduce_op op = *(const struct reduce_op *)untyped;
    /* Four sets, so that a run of equal bytes does not wait on one counter. */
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

const struct step_kind step_histogram = {
    .name = "histogram",
    .needs_packed_input = true,
    .streams = true,
    .partial_words = HISTOGRAM_BINS,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .op_size = sizeof(struct histogram_op),
    .parse = step_parse_nothing,
    .shape = shape,
    .describe = describe,
    .run_on_cpu = run_on_cpu,
    .merge = merge,
};

#include "kernels/steps/reduce/stats.h"

#include "kernels/steps/step.h"

#include <string.h>

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    (void)options;
    *(struct stats_op *)op = (struct stats_op){.totals.min = UINT8_MAX};
    reduce_op_describe(op, in, out);
    return count_tiles(in->size, STATS_TILE_BYTES);
}

/* The counters are narrow, so that the compiler can vectorise them. bytes[-1] is readable. */
static void add_tile(struct stats_totals *totals, const uint8_t *bytes, size_t size)
{
    uint8_t min = (uint8_t)totals->min;
    uint8_t max = (uint8_t)totals->max;
    const uint8_t *before = bytes - 1;
    uint32_t sum = 0;
    uint16_t changes = 0;

    for (size_t i = 0; i < size; i++) {
        min = bytes[i] < min ? bytes[i] : min;
        max = bytes[i] > max ? bytes[i] : max;
        sum += bytes[i];
        changes = (uint16_t)(changes + (bytes[i] != before[i]));
    }
    *totals = (struct stats_totals){totals->sum + sum, totals->changes + changes, min, max};
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct reduce_op *op = untyped;
    uint8_t first = op->size ? op->in[0] : 0;
    struct stats_totals totals = {.sum = first, .min = first, .max = first};

    for (uint64_t at = 1; at < op->size; at += STATS_TILE_BYTES)
        add_tile(&totals, op->in + at, min_u64(STATS_TILE_BYTES, op->size - at));
    stats_write(op->partial, &totals, op->size, first, op->size ? op->in[op->size - 1] : 0);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    if (total[STATS_COUNT] == 0) {
        memcpy(total, next, STATS_PARTIAL_WORDS * sizeof *total);
    } else if (next[STATS_COUNT]) {
        total[STATS_COUNT] += next[STATS_COUNT];
        total[STATS_MIN] = min_u64(total[STATS_MIN], next[STATS_MIN]);
        total[STATS_MAX] = max_u64(total[STATS_MAX], next[STATS_MAX]);
        total[STATS_SUM] += next[STATS_SUM];
        total[STATS_RUNS] += next[STATS_RUNS] - (total[STATS_LAST_BYTE] == next[STATS_FIRST_BYTE]);
        total[STATS_LAST_BYTE] = next[STATS_LAST_BYTE];
    }
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    memcpy(record, partial, STATS_FIELDS * sizeof *record);
}

const struct step_kind step_stats = {
    .spec = &stats_spec,
    .code = STEP_CODE(stats),
    .needs_packed_input = true,
    .streams = true,
    .partial_words = STATS_PARTIAL_WORDS,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .speed = {0.4F, 100},
    .describe = describe,
    .merge = merge,
    .finish = finish,
};

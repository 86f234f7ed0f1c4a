#include "kernels/steps/stats.h"

#include "kernels/step.h"

static enum status parse(void *parameters, const struct step_arguments *arguments,
                         struct error *error)
{
    (void)parameters;
    return arguments->count ? step_refuse_argument(&arguments->items[0], error) : STATUS_OK;
}

static enum status shape(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error)
{
    (void)parameters, (void)in, (void)error;
    *out = (struct shape){.format = FORMAT_STATS};
    return STATUS_OK;
}

static uint64_t describe(void *op, const void *parameters, const struct view *in,
                         const struct view *out)
{
    (void)parameters;
    *(struct stats_op *)op = (struct stats_op){.in = in->planes[0],
                                               .size = in->shape.size,
                                               .record = (void *)out->planes[0],
                                               .totals = {.min = UINT8_MAX}};
    return stats_tiles(in->shape.size);
}

/* Narrow counters, which the compiler can vectorise. bytes[-1] is readable. */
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

static void run_on_cpu(const void *untyped)
{
    const struct stats_op *op = untyped;
    uint8_t first = op->size ? op->in[0] : 0;
    struct stats_totals totals = {.sum = first, .min = first, .max = first};

    for (uint64_t at = 1; at < op->size; at += STATS_TILE_BYTES)
        add_tile(&totals, op->in + at, min_u64(STATS_TILE_BYTES, op->size - at));
    for (unsigned field = 0; field < RECORD_WORDS; field++)
        op->record[field] = stats_field(&totals, op->size, field);
}

const struct step_kind step_stats = {
    .name = "stats",
    .usage = "stats",
    .makes_record = true,
    .needs_packed_input = true,
    /* The kernel reads each byte once, in wide loads, as fast as a copy would. */
    .in_place_bytes = 256 * KIB,
    .op_size = sizeof(struct stats_op),
    .parse = parse,
    .shape = shape,
    .describe = describe,
    .run_on_cpu = run_on_cpu,
};

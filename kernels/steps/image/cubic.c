#include "kernels/steps/image/cubic.h"

#include "kernels/steps/step.h"

#include <string.h>

/* The CPU does one strip of output columns at a time. */
#define STRIP_COLUMNS 256U

static struct cubic_axis make_axis(uint32_t in, uint32_t out)
{
    return (struct cubic_axis){1 / ((double)out / in), in};
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct cubic_op *op = untyped;

    (void)options;
    op->across = make_axis(in->shape->width, out->shape->width);
    op->down = make_axis(in->shape->height, out->shape->height);
    op->channels = in->shape->channels;
    pixel_op_describe(&op->pixels, in, out);
    return patch_count(&op->pixels, CUBIC_PATCH_ROWS);
}

struct strip {
    uint32_t column_count;
    struct cubic_taps columns[STRIP_COLUMNS];
    /* Input row y, once it is summed across, is kept at y modulo the number of these. */
    uint32_t kept_y[CUBIC_TAPS];
    int32_t kept[CUBIC_TAPS][3 * STRIP_COLUMNS];
};

static inline void sum_across(const struct strip *strip, struct cubic_axis axis, const uint8_t *in,
                              uint32_t channels, int32_t *restrict sums)
{
    for (uint32_t x = 0; x < strip->column_count; x++)
        for (uint32_t c = 0; c < channels; c++)
            *sums++ = cubic_sum_across(&axis, &strip->columns[x], in + c, channels);
}

static const int32_t *row_across(struct strip *strip, const struct cubic_op *op, uint32_t y)
{
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch;
    int32_t *kept = strip->kept[y % CUBIC_TAPS];

    if (strip->kept_y[y % CUBIC_TAPS] == y)
        return kept;
    strip->kept_y[y % CUBIC_TAPS] = y;
    if (op->channels == 1)
        sum_across(strip, op->across, in, 1, kept);
    else
        sum_across(strip, op->across, in, 3, kept);
    return kept;
}

VECTORISED static void make_row(struct strip *strip, const struct cubic_op *op, uint32_t left,
                                uint32_t y)
{
    const struct cubic_taps taps = cubic_taps_at(&op->down, y);
    const size_t samples = strip->column_count * op->channels;
    uint8_t *restrict out = sample_out(&op->pixels, left * (uint32_t)op->channels, y);
    const int32_t *rows[CUBIC_TAPS];

    for (uint32_t tap = 0; tap < CUBIC_TAPS; tap++)
        rows[tap] = row_across(strip, op, cubic_position(&op->down, &taps, tap));
    for (size_t i = 0; i < samples; i++) {
        int32_t sum = 0;

        for (uint32_t tap = 0; tap < CUBIC_TAPS; tap++)
            sum += taps.weights[tap] * rows[tap][i];
        out[i] = cubic_round(sum);
    }
}

static void run_on_cpu(const void *untyped)
{
    const struct cubic_op op = *(const struct cubic_op *)untyped;
    struct strip strip;

    for (uint32_t left = 0; left < op.pixels.width; left += STRIP_COLUMNS) {
        strip.column_count = (uint32_t)min_u64(STRIP_COLUMNS, op.pixels.width - left);
        memset(strip.kept_y, 0xFF, sizeof strip.kept_y);
        for (uint32_t x = 0; x < strip.column_count; x++)
            strip.columns[x] = cubic_taps_at(&op.across, left + x);
        for (uint32_t y = op.pixels.top; y < op.pixels.bottom; y++)
            make_row(&strip, &op, left, y);
    }
}

const struct step_kind step_cubic = {
    .spec = &resize_spec,
    .code = STEP_CODE(cubic),
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {3, 3000},
    .describe = describe,
};

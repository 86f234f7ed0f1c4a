#include "kernels/steps/image/blend.h"

#include "kernels/backend/rows.h"
#include "kernels/steps/step.h"

/* The output pixels in a strip. Each takes two input pixels. */
#define STRIP_COLUMNS (COLOUR_ROW_PIXELS / 2)

struct mixed_row {
    uint32_t y;
    int16_t of[3][STRIP_COLUMNS];
};

struct strip {
    size_t count;
    uint32_t columns[2 * STRIP_COLUMNS]; /* every tap's first, and then every second */
    int16_t weights[2][STRIP_COLUMNS];
    struct mixed_row rows[2]; /* the last even one, and the last odd one */
};

VECTORISED static void mix_across(const struct strip *strip, const uint8_t *picked,
                                  int16_t *restrict mixed)
{
    for (size_t i = 0; i < strip->count; i++) {
        const struct resize_tap tap = {.first_weight = strip->weights[0][i],
                                       .second_weight = strip->weights[1][i]};

        mixed[i] = (int16_t)resize_mix_across(&tap, picked[i], picked[strip->count + i]);
    }
}

VECTORISED static void mix_down(int16_t top_weight, const int16_t *top, int16_t bottom_weight,
                                const int16_t *bottom, size_t count, uint8_t *restrict out)
{
    const struct resize_tap tap = {.first_weight = top_weight, .second_weight = bottom_weight};

    for (size_t i = 0; i < count; i++)
        out[i] = resize_mix_down(&tap, top[i], bottom[i]);
}

static const struct mixed_row *find_row(const struct blend *blend, struct strip *strip, uint32_t y)
{
    struct mixed_row *row = &strip->rows[y % 2];
    struct colour_row picked;

    if (row->y == y)
        return row;
    row->y = y;
    blend->pick(blend, &picked, y, strip->columns, 2 * strip->count);
    for (uint32_t channel = 0; channel < blend->op->channels; channel++)
        mix_across(strip, picked.of[channel], row->of[channel]);
    return row;
}

static void make_row(const struct blend *blend, struct strip *strip, uint32_t y,
                     struct colour_row *made)
{
    const struct resize_op *op = blend->op;
    const struct resize_tap tap = resize_tap_at(&op->down, op->method, y);

    if (op->method == RESIZE_NEAREST) {
        blend->pick(blend, made, tap.first, strip->columns, strip->count);
        return;
    }
    const struct mixed_row *top = find_row(blend, strip, tap.first);
    const struct mixed_row *bottom = find_row(blend, strip, tap.second);

    for (uint32_t channel = 0; channel < op->channels; channel++)
        mix_down((int16_t)tap.first_weight, top->of[channel], (int16_t)tap.second_weight,
                 bottom->of[channel], strip->count, made->of[channel]);
}

void blend_run(const struct blend *blend)
{
    const struct resize_op *op = blend->op;
    struct colour_row made;
    struct strip strip;

    for (uint32_t x = 0; x < op->pixels.width; x += STRIP_COLUMNS) {
        strip.count = min_u64(STRIP_COLUMNS, op->pixels.width - x);
        strip.rows[0].y = strip.rows[1].y = NO_ROW;
        for (uint32_t i = 0; i < strip.count; i++) {
            const struct resize_tap tap = resize_tap_at(&op->across, op->method, x + i);

            strip.columns[i] = tap.first;
            strip.columns[strip.count + i] = tap.second;
            strip.weights[0][i] = (int16_t)tap.first_weight;
            strip.weights[1][i] = (int16_t)tap.second_weight;
        }
        for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++) {
            make_row(blend, &strip, y, &made);
            blend->store(blend, &made, x, y, strip.count);
        }
    }
}

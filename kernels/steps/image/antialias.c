#include "kernels/steps/image/antialias.h"

#include "kernels/steps/image/resize.h"
#include "kernels/steps/step.h"

#include <string.h>

/* A tile is made smaller until it has about this many taps. */
#define TILE_TAPS (128 * KIB)
/* Tiles that lie one above the other read some of the same rows, so very low tiles waste work. */
#define TILE_ROWS_EFFICIENT 8U

/* The CPU does one strip of output columns at a time. */
#define STRIP_COLUMNS 256U
#define STRIP_WEIGHTS 16384U
#define STRIP_KEPT_ROWS 64U

uint64_t antialias_work(enum antialias_filter filter, const struct shape *in,
                        const struct shape *out)
{
    return (uint64_t)out->width * in->channels *
           ((uint64_t)in->height * antialias_taps_max(filter, in->width, out->width) +
            (uint64_t)out->height * antialias_taps_max(filter, in->height, out->height));
}

/* The taps of a tile's first pass. A warp takes a row, and its idle threads count too. */
static uint64_t count_tile_taps(const struct antialias_task *task)
{
    const uint64_t taps = antialias_taps_max(task->filter, task->in_width, task->pixels.width);
    const uint64_t overlap = task->filter == FILTER_CUBIC ? 3 : 1;
    const uint64_t rows = (task->tile_rows + overlap) * task->in_height / task->pixels.height;

    return round_up(task->tile_columns * taps, ANTIALIAS_TILE_SIDE) *
           min_u64(rows + 2, task->in_height);
}

static void choose_tiles(struct antialias_task *task)
{
    task->tile_columns = task->tile_rows = ANTIALIAS_TILE_SIDE;
    while (task->tile_columns / 2 >= task->pixels.width)
        task->tile_columns /= 2;
    while (count_tile_taps(task) > TILE_TAPS && task->tile_columns * task->tile_rows > 1) {
        if (task->tile_rows > TILE_ROWS_EFFICIENT || task->tile_columns == 1)
            task->tile_rows /= 2;
        else
            task->tile_columns /= 2;
    }
    task->tiles_a_pixel = 1;
    if (pixel_op_count(&task->pixels) <= ANTIALIAS_SHARED_PIXELS_MAX)
        task->tiles_a_pixel = (uint32_t)min_u64(
            count_tiles(count_tile_taps(task), TILE_TAPS),
            count_tiles(antialias_taps_max(task->filter, task->in_height, task->pixels.height),
                        TILE_ROWS_EFFICIENT));
}

uint64_t antialias_describe(struct antialias_op *op, enum antialias_filter filter,
                            const struct value *in, const struct value *out)
{
    struct antialias_task *task = &op->task;

    pixel_op_describe(&task->pixels, in, out);
    task->in_width = in->shape->width;
    task->in_height = in->shape->height;
    task->channels = in->shape->channels;
    task->filter = (uint16_t)filter;
    choose_tiles(task);
    if (task->tiles_a_pixel > 1) {
        op->tiles_done = 0;
        memset(op->totals, 0, sizeof op->totals);
    }
    return count_tiles(task->pixels.width, task->tile_columns) *
           count_tiles(task->pixels.bottom - task->pixels.top, task->tile_rows) *
           task->tiles_a_pixel;
}

struct strip {
    uint32_t column_count;
    uint32_t taps_max;
    struct antialias_window windows[STRIP_COLUMNS];
    uint32_t weights[STRIP_WEIGHTS]; /* `taps_max` for each column, if that many fit */
    /* Input row y, once it is resized across, is kept at y modulo the number of these. */
    uint32_t kept_y[STRIP_KEPT_ROWS];
    uint8_t kept[STRIP_KEPT_ROWS][3 * STRIP_COLUMNS];
};

static void start_strip(struct strip *strip, const struct antialias_task *task, uint32_t left)
{
    memset(strip->kept_y, 0xFF, sizeof strip->kept_y);
    for (uint32_t x = 0; x < strip->column_count; x++) {
        const struct antialias_window *window = &strip->windows[x];

        strip->windows[x] =
            antialias_window_at(task->filter, task->in_width, task->pixels.width, left + x);
        for (uint32_t tap = 0; tap < window->count && strip->taps_max <= STRIP_WEIGHTS; tap++)
            strip->weights[x * strip->taps_max + tap] = antialias_weight(window, tap);
    }
}

static inline void resize_across(const struct strip *strip, const uint8_t *row, size_t channels,
                                 uint8_t *restrict out)
{
    const bool has_weights = strip->taps_max <= STRIP_WEIGHTS;

    for (size_t x = 0; x < strip->column_count; x++) {
        const struct antialias_window *window = &strip->windows[x];
        const uint32_t *weights = strip->weights + x * strip->taps_max;
        const uint8_t *in = row + window->first * channels;
        uint32_t sums[3] = {0};

        for (uint32_t tap = 0; tap < window->count; tap++) {
            const uint32_t weight = has_weights ? weights[tap] : antialias_weight(window, tap);

            for (size_t channel = 0; channel < channels; channel++)
                sums[channel] += weight * in[tap * channels + channel];
        }
        for (size_t channel = 0; channel < channels; channel++)
            out[x * channels + channel] = antialias_round(sums[channel]);
    }
}

static const uint8_t *row_across(struct strip *strip, const struct antialias_task *task, uint32_t y)
{
    const uint8_t *in = task->pixels.in + y * task->pixels.in_pitch;
    uint8_t *kept = strip->kept[y % STRIP_KEPT_ROWS];

    if (strip->kept_y[y % STRIP_KEPT_ROWS] == y)
        return kept;
    strip->kept_y[y % STRIP_KEPT_ROWS] = y;
    /* With a constant count of channels, the compiler keeps the sums in registers. */
    if (task->channels == 1)
        resize_across(strip, in, 1, kept);
    else
        resize_across(strip, in, 3, kept);
    return kept;
}

VECTORISED static void make_row(struct strip *strip, const struct antialias_task *task,
                                uint32_t left, uint32_t y)
{
    const struct antialias_window window =
        antialias_window_at(task->filter, task->in_height, task->pixels.height, y);
    const size_t samples = (size_t)strip->column_count * task->channels;
    uint8_t *out = sample_out(&task->pixels, left * task->channels, y);
    uint32_t sums[3 * STRIP_COLUMNS];

    memset(sums, 0, samples * sizeof *sums);
    for (uint32_t tap = 0; tap < window.count; tap++) {
        const uint32_t weight = antialias_weight(&window, tap);
        const uint8_t *row = row_across(strip, task, window.first + tap);

        for (size_t i = 0; i < samples; i++)
            sums[i] += weight * row[i];
    }
    for (size_t i = 0; i < samples; i++)
        out[i] = antialias_round(sums[i]);
}

void antialias_run_on_cpu(const void *untyped)
{
    const struct antialias_task task = ((const struct antialias_op *)untyped)->task;
    const uint32_t taps_max = antialias_taps_max(task.filter, task.in_width, task.pixels.width);
    const uint32_t columns = (uint32_t)max_u64(min_u64(STRIP_WEIGHTS / taps_max, STRIP_COLUMNS), 1);
    struct strip strip;

    strip.taps_max = taps_max;
    for (uint32_t left = 0; left < task.pixels.width; left += columns) {
        strip.column_count = (uint32_t)min_u64(columns, task.pixels.width - left);
        start_strip(&strip, &task, left);
        for (uint32_t y = task.pixels.top; y < task.pixels.bottom; y++)
            make_row(&strip, &task, left, y);
    }
}

static enum antialias_filter filter_of(const struct option_value *options)
{
    return options[RESIZE_METHOD].choice == RESIZE_CHOICE_CUBIC ? FILTER_CUBIC : FILTER_LINEAR;
}

static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    return antialias_work(filter_of(options), in, out);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    return antialias_describe(op, filter_of(options), in, out);
}

const struct step_kind step_antialias = {
    .spec = &resize_spec,
    .code = {sizeof(struct antialias_op), antialias_run_on_cpu, ON_CUDA(antialias_cuda)},
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {1, 500},
    .work = work,
    .describe = describe,
};

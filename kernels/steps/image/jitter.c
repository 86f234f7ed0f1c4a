#include "kernels/steps/image/jitter.h"

#include "kernels/steps/image/patch.h"
#include "kernels/steps/step.h"

#include <math.h>

/* The CPU makes each change to this many pixels of a row at a time. */
#define RUN_PIXELS 256U

static enum status check(const struct option_value *options, struct error *error)
{
    const struct option_value *hue = &options[JITTER_HUE];

    if (!hue->interval.is_pair && hue->interval.low < 0)
        return failure(
            error, STATUS_BAD_PIPELINE,
            "one number for the hue is from 0 to 0.5, not %g: give MIN/MAX to turn it one way",
            hue->interval.low);
    return STATUS_OK;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)out;
    /* The hue may be a job's parameter. */
    if (check(options, error))
        return failure(error, STATUS_BAD_ARGUMENT, "jitter: %s", error->message);
    return step_require_image("jitter", in, false, error);
}

static uint64_t count_all_tiles(const struct shape *in)
{
    return count_tiles(count_tiles(in->width, JITTER_GROUP_PIXELS) * in->height,
                       JITTER_TILE_GROUPS);
}

static uint64_t workspace_bytes(const struct option_value *options, const struct shape *in)
{
    (void)options;
    return (1 + count_all_tiles(in)) * sizeof(uint32_t);
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)options, (void)in, (void)out;
    return JITTER_PASSES * PASS_UNITS;
}

/* The amount that leaves a picture as it is. */
static double neutral_amount(unsigned change)
{
    return change == JITTER_HUE ? 0 : 1;
}

/* One number is how far the amount may be from the neutral one. A factor is never negative. */
static struct interval amounts_of(const struct option_value *options, unsigned change)
{
    const struct interval given = options[change].interval;
    const double neutral = neutral_amount(change);

    if (given.is_pair)
        return given;
    return (struct interval){change == JITTER_HUE ? -given.low : fmax(neutral - given.low, 0),
                             neutral + given.low, true};
}

static void draw_changes(struct jitter_op *op, const struct option_value *options,
                         struct draws draws)
{
    uint8_t order[JITTER_CHANGES] = {0};

    for (uint32_t change = 0; change < JITTER_CHANGES; change++) {
        const uint32_t place = draws_below(&draws, change + 1);

        order[change] = order[place];
        order[place] = (uint8_t)change;
    }
    op->before_contrast = JITTER_CHANGES;
    for (unsigned i = 0; i < JITTER_CHANGES; i++) {
        const uint8_t change = order[i];
        const struct interval range = amounts_of(options, change);
        const double amount = draws_uniform(&draws, range.low, range.high);

        if ((range.low == range.high && amount == neutral_amount(change)) ||
            (op->channels == 1 && change >= JITTER_SATURATION))
            continue;
        if (change == JITTER_CONTRAST)
            op->before_contrast = op->change_count;
        op->changes[op->change_count] = change;
        op->amounts[op->change_count++] =
            (float)(change == JITTER_HUE ? trunc(amount * 255) : amount);
    }
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const uint64_t tiles = count_all_tiles(in->shape);
    struct jitter_op *op = untyped;

    *op = (struct jitter_op){.mean = (void *)out->workspace,
                             .tile_sums = (void *)(out->workspace + sizeof *op->mean),
                             .channels = in->shape->channels,
                             .is_bgr = in->shape->format == FORMAT_BGR};
    pixel_op_describe(&op->pixels, in, out);
    /* The band is of passes, and not of rows. */
    op->pixels.top = 0;
    op->pixels.bottom = op->pixels.height;
    draw_changes(op, options, out->draws);
    op->tiles[JITTER_WRITE] = pass_share(step_pass_part(out, JITTER_WRITE), tiles);
    if (op->before_contrast < op->change_count) {
        op->tiles[JITTER_SUM] = pass_share(step_pass_part(out, JITTER_SUM), tiles);
        if (pass_is_ended_by(step_pass_part(out, JITTER_AVERAGE)))
            op->tiles[JITTER_AVERAGE].end = (uint32_t)tiles;
    }
    return max_u64(max_u64(op->tiles[JITTER_SUM].end - op->tiles[JITTER_SUM].first,
                           op->tiles[JITTER_WRITE].end - op->tiles[JITTER_WRITE].first),
                   1);
}

/* With a constant `change`, the compiler can vectorise this loop. */
static inline void change_run(struct jitter_colour *colours, uint32_t count, uint32_t change,
                              float amount, int32_t mean)
{
    for (uint32_t i = 0; i < count; i++)
        colours[i] = jitter_change(colours[i], change, amount, mean);
}

/* Returns the sum of the pixels' grays, or else writes the pixels. */
static uint32_t do_run(const struct jitter_op *op, enum jitter_pass pass, uint32_t x, uint32_t y,
                       uint32_t count)
{
    const size_t channels = op->channels;
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch + x * channels;
    uint8_t *out = sample_out(&op->pixels, x * op->channels, y);
    struct jitter_colour colours[RUN_PIXELS];
    uint32_t sum = 0;

    for (size_t i = 0; i < count; i++)
        colours[i] = jitter_colour_of(op, patch_read_pixel(in + i * channels, op->channels));
    for (unsigned i = 0; i < (pass == JITTER_SUM ? op->before_contrast : op->change_count); i++) {
        if (op->changes[i] == JITTER_BRIGHTNESS)
            change_run(colours, count, JITTER_BRIGHTNESS, op->amounts[i], 0);
        else if (op->changes[i] == JITTER_CONTRAST)
            change_run(colours, count, JITTER_CONTRAST, op->amounts[i], jitter_mean(op));
        else if (op->changes[i] == JITTER_SATURATION)
            change_run(colours, count, JITTER_SATURATION, op->amounts[i], 0);
        else
            change_run(colours, count, JITTER_HUE, op->amounts[i], 0);
    }
    for (size_t i = 0; i < count; i++) {
        if (pass == JITTER_SUM)
            sum += (uint32_t)jitter_gray(colours[i]);
        else
            patch_write_pixel(out + i * channels, channels == 1 ? 1 : 3,
                              jitter_pixel_of(op, colours[i]));
    }
    return sum;
}

VECTORISED static uint32_t do_tile(const struct jitter_op *op, enum jitter_pass pass, uint64_t tile)
{
    const uint32_t across = jitter_row_groups(&op->pixels);
    const uint64_t end =
        min_u64((tile + 1) * JITTER_TILE_GROUPS, (uint64_t)across * op->pixels.height);
    uint32_t sum = 0;

    for (uint64_t group = tile * JITTER_TILE_GROUPS; group < end;) {
        const uint32_t x = (uint32_t)(group % across) * JITTER_GROUP_PIXELS;
        const uint64_t count =
            min_u64(min_u64((end - group) * JITTER_GROUP_PIXELS, op->pixels.width - x), RUN_PIXELS);

        sum += do_run(op, pass, x, (uint32_t)(group / across), (uint32_t)count);
        group += count_tiles(count, JITTER_GROUP_PIXELS);
    }
    return sum;
}

static void run_on_cpu(const void *untyped)
{
    const struct jitter_op op = *(const struct jitter_op *)untyped;
    uint64_t total = 0;

    for (uint32_t i = op.tiles[JITTER_SUM].first; i < op.tiles[JITTER_SUM].end; i++)
        op.tile_sums[i] = do_tile(&op, JITTER_SUM, i);
    for (uint32_t i = 0; i < op.tiles[JITTER_AVERAGE].end; i++)
        total += op.tile_sums[i];
    if (op.tiles[JITTER_AVERAGE].end)
        *op.mean = jitter_average(&op.pixels, total);
    for (uint32_t i = op.tiles[JITTER_WRITE].first; i < op.tiles[JITTER_WRITE].end; i++)
        do_tile(&op, JITTER_WRITE, i);
}

const struct step_kind step_jitter = {
    .is_random = true,
    .is_serial = true,
    .speed = {5, 6000},
    .check = check,
    .count_units = count_units,
    .workspace_bytes = workspace_bytes,
    IMAGE_STEP_FIELDS(jitter),
};

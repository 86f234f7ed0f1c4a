#include "kernels/steps/image/resize.h"

#include "kernels/backend/rows.h"
#include "kernels/steps/image/area.h"
#include "kernels/steps/image/blend.h"
#include "kernels/steps/step.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* An output pixel with this many input pixels is enough to keep a whole block busy. */
#define WIDE_AREA_PIXELS 256U

static bool is_antialiased(const struct option_value *options)
{
    return options[RESIZE_ANTIALIAS].is_given ||
           options[RESIZE_METHOD].choice == RESIZE_CHOICE_ANTIALIAS;
}

static enum status check(const struct option_value *options, struct error *error)
{
    const unsigned method = options[RESIZE_METHOD].choice;

    if (options[RESIZE_ANTIALIAS].is_given && (method == RESIZE_NEAREST || method == RESIZE_AREA))
        return failure(error, STATUS_BAD_PIPELINE,
                       "antialias goes with linear or cubic, not with %s",
                       resize_spec.options[RESIZE_METHOD].choices[method]);
    return STATUS_OK;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    uint64_t width = options[RESIZE_SIZE].rectangle.width;
    uint64_t height = options[RESIZE_SIZE].rectangle.height;

    if (step_require_image("resize", in, false, error))
        return error_status(error);
    /* The method may be a job's parameter. */
    if (check(options, error))
        return failure(error, STATUS_BAD_ARGUMENT, "resize: %s", error->message);
    if (height == 0) {
        const uint64_t side = width;
        const uint64_t shorter = min_u64(in->width, in->height);

        width = side * in->width / shorter;
        height = side * in->height / shorter;
    }
    if (max_u64(width, height) > DIMENSION_MAX)
        return failure(error, STATUS_BAD_SHAPE,
                       "resize would make the %ux%u image %" PRIu64 "x%" PRIu64
                       ", and a side may be %u at most",
                       in->width, in->height, width, height, DIMENSION_MAX);
    *out = step_picture(in, in->format, (uint32_t)width, (uint32_t)height);
    step_map_points(out, (double)in->width / out->width, (double)in->height / out->height, 0, 0);
    return STATUS_OK;
}

static enum step_id variant(const struct option_value *options)
{
    if (is_antialiased(options))
        return STEP_antialias;
    return options[RESIZE_METHOD].choice == RESIZE_CHOICE_CUBIC ? STEP_cubic : STEP_resize;
}

static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    return out->size + (options[RESIZE_METHOD].choice == RESIZE_AREA ? in->size / 2 : 0);
}

static struct resize_axis make_axis(uint32_t in, uint32_t out)
{
    double growth = (double)out / in;

    return (struct resize_axis){.growth = growth, .stride = 1 / growth, .length = in};
}

static bool chooses_rows(const struct option_value *options, const struct shape *in,
                         const struct shape *out, struct row_choice *choice)
{
    const unsigned method = options[RESIZE_METHOD].choice;

    *choice = (struct row_choice){make_axis(in->height, out->height), method, out->height, 0, 0};
    return method != RESIZE_AREA;
}

static struct area_lengths find_lengths(uint32_t in_pixels, uint32_t out_pixels)
{
    uint32_t common = in_pixels;

    for (uint32_t rest = out_pixels; rest;) {
        const uint32_t next = common % rest;

        common = rest;
        rest = next;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.*): no side is 0
    return (struct area_lengths){out_pixels / common, in_pixels / common};
}

/* Sets the width of the tiles, and returns their number. A tile's input may start 3 samples into a
 * word, and may have a part of a pixel at each end. */
static uint64_t cut_areas(struct resize_op *op)
{
    const uint64_t width = op->pixels.width;
    const uint64_t in_pixels = (AREA_TILE_SAMPLES - 3) / op->channels - 1;
    const uint64_t across = count_tiles(width, in_pixels * width / op->across.length);

    static_assert(WIDE_AREA_PIXELS < AREA_TILE_SAMPLES / 3 - 2, "a tile has room for one area");
    op->widths = find_lengths(op->across.length, op->pixels.width);
    op->heights = find_lengths(op->down.length, op->pixels.height);
    op->tile_columns = (uint16_t)count_tiles(width, across);
    return count_tiles(width, op->tile_columns) *
           count_tiles(op->pixels.bottom - op->pixels.top, AREA_TILE_ROWS);
}

uint64_t resize_describe(struct resize_op *op, unsigned method, const struct value *in,
                         const struct value *out)
{
    *op = (struct resize_op){.across = make_axis(in->shape->width, out->shape->width),
                             .down = make_axis(in->shape->height, out->shape->height),
                             .method = (uint16_t)method,
                             .channels = in->shape->channels};
    if (op->method == RESIZE_AREA && (op->across.growth > 1 || op->down.growth > 1))
        op->method = RESIZE_AREA_ENLARGING;

    pixel_op_describe(&op->pixels, in, out);
    if (op->method != RESIZE_AREA)
        return resize_count_tiles(&op->pixels, op->channels);
    op->tile_a_pixel = in->size / out->size >= WIDE_AREA_PIXELS;
    return op->tile_a_pixel ? pixel_op_count(&op->pixels) : cut_areas(op);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    return resize_describe(op, options[RESIZE_METHOD].choice, in, out);
}

static void pick(const struct blend *blend, struct colour_row *row, uint32_t y,
                 const uint32_t *columns, size_t count)
{
    const uint8_t *in = blend->op->pixels.in + y * blend->op->pixels.in_pitch;

    if (blend->op->channels == 1) {
        for (size_t i = 0; i < count; i++)
            row->of[0][i] = in[columns[i]];
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint8_t *pixel = in + (size_t)3 * columns[i];

        for (int channel = 0; channel < 3; channel++)
            row->of[channel][i] = pixel[channel];
    }
}

static void store(const struct blend *blend, const struct colour_row *row, uint32_t x, uint32_t y,
                  size_t count)
{
    if (blend->op->channels == 1)
        memcpy(resize_output(blend->op, x, y), row->of[0], count);
    else
        colour_row_write(row, 0, resize_output(blend->op, x, y), count);
}

static void run_on_cpu(const void *untyped)
{
    const struct resize_op *op = untyped;

    if (op->method == RESIZE_AREA)
        area_run_on_cpu(op);
    else
        blend_run(&(struct blend){op, pick, store});
}

const struct step_kind step_resize = {
    .check = check,
    .variant = variant,
    .work = work,
    .chooses_rows = chooses_rows,
    .speed = {3, 1000},
    IMAGE_STEP_FIELDS(resize),
};

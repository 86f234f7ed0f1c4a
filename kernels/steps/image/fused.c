#include "kernels/steps/image/fused.h"

#include "kernels/steps/image/blend.h"
#include "kernels/steps/step.h"
#include "proto/util/list.h"

static const struct option_value *resize_options(const struct option_value *options)
{
    return options + spec_option_count(&convert_spec);
}

static const struct option_value *tensor_options(const struct option_value *options)
{
    return resize_options(options) + spec_option_count(&resize_spec);
}

static bool has_tensor(const struct shape *out)
{
    return shape_family(out) != FAMILY_PIXELS;
}

/* A shape with the sides that the resize makes. */
static struct shape resized_sides(const struct option_value *options, const struct shape *out)
{
    return has_tensor(out) ? tensor_picture(tensor_options(options), out) : *out;
}

static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    const struct shape sides = resized_sides(options, out);

    (void)in;
    return (uint64_t)sides.width * sides.height;
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)in;
    return resized_sides(options, out).height;
}

static bool chooses_rows(const struct option_value *options, const struct shape *in,
                         const struct shape *out, struct row_choice *choice)
{
    const struct shape sides = resized_sides(options, out);

    return step_resize.chooses_rows(resize_options(options), in, &sides, choice);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct shape sides = resized_sides(options, out->shape);
    struct fused_op *op = untyped;
    struct shape shapes[2];
    struct value converted = *out;
    struct value resized = *out;
    struct error unused;

    /* It has accepted this input already, when the plan was compiled. */
    (void)step_convert.shape(options, in->shape, &shapes[0], &unused);
    shapes[1] = shape_make(shapes[0].format, sides.width, sides.height, 3);
    converted.shape = &shapes[0];
    resized.shape = &shapes[1];
    step_convert.describe(&op->convert, options, in, &converted);
    step_resize.describe(&op->resize, resize_options(options), &converted, &resized);
    op->tensor = (struct tensor_op){0};
    if (has_tensor(out->shape))
        step_tensor.describe(&op->tensor, tensor_options(options), &resized, out);
    return count_tiles(sides.width, FUSED_TILE_COLUMNS) *
           count_tiles(op->resize.pixels.bottom - op->resize.pixels.top, FUSED_TILE_ROWS);
}

struct run {
    struct blend blend;
    const struct fused_op *op;
    uint32_t bits[3][256];
};

static void pick(const struct blend *blend, struct colour_row *row, uint32_t y,
                 const uint32_t *columns, size_t count)
{
    colour_row_pick(row, &container_of(blend, struct run, blend)->op->convert, y, columns, count);
}

static void store(const struct blend *blend, const struct colour_row *row, uint32_t x, uint32_t y,
                  size_t count)
{
    const struct run *run = container_of(blend, struct run, blend);
    /* This is a copy, so that the compiler knows that writing samples does not change it. */
    const struct fused_op op = *run->op;

    if (!op.tensor.sample_bytes) {
        colour_row_write(row, op.convert.out_red, resize_output(&op.resize, x, y), count);
        return;
    }
    for (uint32_t colour = 0; colour < 3; colour++)
        for (uint32_t i = 0; i < count; i++)
            fused_store(&op, op.tensor.sample_bytes, colour, x + i, y,
                        run->bits[colour][row->of[colour][i]]);
}

static void run_on_cpu(const void *untyped)
{
    const struct fused_op *op = untyped;
    struct run run = {.blend = {&op->resize, pick, store}, .op = op};

    for (uint32_t i = 0; op->tensor.sample_bytes && i < 3 * 256; i++)
        run.bits[i / 256][i % 256] = fused_bits(op, i / 256, (uint8_t)i);
    blend_run(&run.blend);
}

static const struct step_spec fused_spec = {.name = "convert with resize"};

const struct step_kind step_fused = {
    .spec = &fused_spec,
    .code = STEP_CODE(fused),
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {15, 12000},
    .work = work,
    .count_units = count_units,
    .chooses_rows = chooses_rows,
    .describe = describe,
};

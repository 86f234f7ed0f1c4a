#include "kernels/steps/image/rotate.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const double width = in->width;
    const double height = in->height;
    const double transforms[][6] = {{1, 0, 0, 0, 1, 0},
                                    {0, 1, 0, -1, 0, height},
                                    {-1, 0, width, 0, -1, height},
                                    {0, -1, width, 1, 0, 0}};

    if (step_require_image("rotate", in, false, error))
        return error_status(error);
    if (options[0].choice % 2)
        *out = step_picture(in, in->format, in->height, in->width);
    step_transform_points(out, transforms[options[0].choice]);
    return STATUS_OK;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct rotate_op *op = untyped;

    op->channels = in->shape->channels;
    op->turns = options[0].choice;
    pixel_op_describe(&op->pixels, in, out);
    return patch_count(&op->pixels, ROTATE_ROWS(op->channels));
}

static inline void turn_patch(const struct rotate_op *op, uint32_t channels, struct patch patch)
{
    const ptrdiff_t forwards = op->turns % 2 ? (ptrdiff_t)op->pixels.in_pitch : (ptrdiff_t)channels;
    const ptrdiff_t step = op->turns == 1 || op->turns == 2 ? -forwards : forwards;

    for (uint32_t y = patch.top; y < patch.top + patch.rows; y++) {
        const uint8_t *in = rotate_address(&op->pixels, channels,
                                           rotate_find(&op->pixels, op->turns, patch.left, y));
        uint8_t *out = sample_out(&op->pixels, patch.left * channels, y);

        for (ptrdiff_t x = 0; x < patch.columns; x++)
            patch_write_pixel(out + x * channels, channels,
                              patch_read_pixel(in + x * step, channels));
    }
}

/* A patch's part of the input stays in the cache. */
VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct rotate_op op = *(const struct rotate_op *)untyped;
    const uint32_t rows = ROTATE_ROWS(op.channels);

    for (uint32_t i = 0; i < patch_count(&op.pixels, rows); i++) {
        if (op.channels == 1)
            turn_patch(&op, 1, patch_at(&op.pixels, rows, i));
        else
            turn_patch(&op, 3, patch_at(&op.pixels, rows, i));
    }
}

const struct step_kind step_rotate = {.speed = {1, 700}, IMAGE_STEP_FIELDS(rotate)};

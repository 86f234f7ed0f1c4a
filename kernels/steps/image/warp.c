#include "kernels/steps/image/warp.h"

#include "kernels/steps/matrix.h"
#include "kernels/steps/step.h"

#include <math.h>

/* No position that a patch looks at is further than this from the input, so none overflows. */
#define REACH_MAX 0x1p30

static bool is_within_reach(const double row[3], const struct shape *out)
{
    return fabs(row[0]) * (out->width + PATCH_COLUMNS) +
               fabs(row[1]) * (out->height + WARP_PATCH_ROWS) + fabs(row[2]) <=
           REACH_MAX;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    const struct rectangle *size = &options[WARP_SIZE].rectangle;
    double inverse[MATRIX_NUMBERS];

    if (step_require_image("warp", in, false, error))
        return error_status(error);
    *out = step_picture(in, in->format, size->width, size->height);
    matrix_read_inverse(options[WARP_MATRIX].matrix, inverse);
    if (!is_within_reach(inverse, out) || !is_within_reach(inverse + 3, out))
        return failure(error, STATUS_BAD_SHAPE,
                       "warp's matrix shrinks or moves the image so much that the %ux%u output "
                       "reaches about 2^30 pixels from it, which is the limit",
                       out->width, out->height);
    /* The matrix takes the centres of pixels, and a shape's transform takes their corners. */
    step_map_points(out, 1, 1, 0.5, 0.5);
    step_transform_points(out, inverse);
    step_map_points(out, 1, 1, -0.5, -0.5);
    return STATUS_OK;
}

static struct warp_position position_of(double x, double y)
{
    return (struct warp_position){llrint(x * 0x1p32), llrint(y * 0x1p32)};
}

/* A load costs the GPU more for each row of the input that its 32 threads touch. Those threads may
 * cover from 32 x 1 to 4 x 8 pixels of the output. */
static uint16_t choose_lane_shift(double rows_a_column, double rows_a_row)
{
    uint16_t shift = 5;

    while (shift > 2 && rows_a_column * (1 << (shift - 1)) > rows_a_row * (32 >> shift))
        shift--;
    return shift;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const double half_unit = 0.5 / WARP_WEIGHT_ONE;
    struct warp_op *op = untyped;
    double inverse[MATRIX_NUMBERS];

    matrix_read_inverse(options[WARP_MATRIX].matrix, inverse);
    *op = (struct warp_op){.origin = position_of(inverse[2] + half_unit, inverse[5] + half_unit),
                           .across = position_of(inverse[0], inverse[3]),
                           .down = position_of(inverse[1], inverse[4]),
                           .in_width = in->shape->width,
                           .in_height = in->shape->height,
                           .channels = in->shape->channels,
                           .pad = (uint16_t)options[WARP_PAD].number,
                           .lane_shift = choose_lane_shift(fabs(inverse[3]), fabs(inverse[4]))};
    pixel_op_describe(&op->pixels, in, out);
    return patch_count(&op->pixels, WARP_PATCH_ROWS);
}

static inline void make_patch(const struct warp_op *op, uint32_t channels, struct patch patch)
{
    for (uint32_t y = patch.top; y < patch.top + patch.rows; y++) {
        struct warp_position at = warp_find(op, patch.left, y);
        uint8_t *out = sample_out(&op->pixels, patch.left * channels, y);

        for (uint32_t x = 0; x < patch.columns;
             x++, out += channels, at = warp_move(at, op->across, 1)) {
            if (!warp_is_inside(op, at, 0)) {
                warp_pixel(op, channels, at, out);
                continue;
            }
            for (uint32_t c = 0; c < channels; c++)
                out[c] = warp_blend(warp_address(op, channels, at) + c, op->pixels.in_pitch,
                                    channels, at);
        }
    }
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct warp_op op = *(const struct warp_op *)untyped;

    for (uint32_t i = 0; i < patch_count(&op.pixels, WARP_PATCH_ROWS); i++) {
        if (op.channels == 1)
            make_patch(&op, 1, patch_at(&op.pixels, WARP_PATCH_ROWS, i));
        else
            make_patch(&op, 3, patch_at(&op.pixels, WARP_PATCH_ROWS, i));
    }
}

const struct step_kind step_warp = {.speed = {3, 3000}, IMAGE_STEP_FIELDS(warp)};

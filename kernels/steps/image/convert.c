#include "kernels/steps/image/convert.h"

#include "kernels/steps/image/colour_rows.h"
#include "kernels/steps/step.h"

#include <string.h>

#define FIXED(value) ((int32_t)((value) * (1 << YUV_FRACTION_BITS) + 0.5))

/* Works out the factors from the weights of red and blue in luma, and the scale that brings each
 * range to 255. */
#define MATRIX(red, blue, black, luma, chroma)                                                     \
    {                                                                                              \
        black, FIXED(luma), FIXED((chroma)*2 * (1 - (red))),                                       \
            -FIXED((chroma)*2 * (1 - (blue)) * (blue) / (1 - (red) - (blue))),                     \
            -FIXED((chroma)*2 * (1 - (red)) * (red) / (1 - (red) - (blue))),                       \
            FIXED((chroma)*2 * (1 - (blue)))                                                       \
    }

static const struct yuv_matrix matrices[MATRIX_COUNT][RANGE_COUNT] = {
    /* OpenCV's factors, which are three decimals only: 1.164, 1.596, 0.391, 0.813 and 2.018. */
    [MATRIX_BT601][RANGE_LIMITED] = {16, 1220542, 1673527, -409993, -852492, 2116026},
    [MATRIX_BT601][RANGE_FULL] = MATRIX(0.299, 0.114, 0, 1.0, 1.0),
    [MATRIX_BT709][RANGE_LIMITED] = MATRIX(0.2126, 0.0722, 16, 255.0 / 219, 255.0 / 224),
    [MATRIX_BT709][RANGE_FULL] = MATRIX(0.2126, 0.0722, 0, 1.0, 1.0),
    [MATRIX_BT2020][RANGE_LIMITED] = MATRIX(0.2627, 0.0593, 16, 255.0 / 219, 255.0 / 224),
    [MATRIX_BT2020][RANGE_FULL] = MATRIX(0.2627, 0.0593, 0, 1.0, 1.0),
};

static enum format target_of(const struct option_value *options)
{
    static const enum format choices[] = {FORMAT_RGB, FORMAT_BGR, FORMAT_GRAY};

    return choices[options[0].choice];
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    *out = step_picture(in, target_of(options), in->width, in->height);
    return step_require_image("convert", in, true, error);
}

static bool reads_only_luma(const struct option_value *options)
{
    return target_of(options) == FORMAT_GRAY;
}

static enum convert_route choose_route(const struct shape *in, const struct shape *out)
{
    bool to_gray = out->format == FORMAT_GRAY;

    if (format_infos[in->format].family == FAMILY_YUV)
        return to_gray ? CONVERT_GRAY_TO_GRAY : CONVERT_YUV_TO_COLOUR;
    if (in->format == FORMAT_GRAY)
        return to_gray ? CONVERT_GRAY_TO_GRAY : CONVERT_GRAY_TO_COLOUR;
    return to_gray ? CONVERT_COLOUR_TO_GRAY : CONVERT_COLOUR_TO_COLOUR;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const struct format_info *info = &format_infos[in->shape->format];
    const bool interleaved = info->planes == 2;
    struct convert_op *op = untyped;

    (void)options;
    *op = (struct convert_op){.u = in->planes[1],
                              .v = interleaved ? in->planes[1] + 1 : in->planes[2],
                              .u_pitch = in->pitches[1],
                              .v_pitch = in->pitches[interleaved ? 1 : 2],
                              .matrix = matrices[in->shape->matrix][in->shape->range],
                              .route = (uint8_t)choose_route(in->shape, out->shape),
                              .in_red = in->shape->format == FORMAT_BGR ? 2 : 0,
                              .out_red = out->shape->format == FORMAT_BGR ? 2 : 0,
                              .chroma_step = interleaved ? 2 : 1,
                              .chroma_shift_x = info->chroma_shift_x,
                              .chroma_shift_y = info->chroma_shift_y};
    pixel_op_describe(&op->pixels, in, out);
    return pixel_op_span_tiles(&op->pixels, SPAN_PIXELS);
}

/* With a constant `in_red`, the compiler sees that a pixel's three loads are neighbours. */
static void row_to_gray(const struct pixel_op *pixels, uint8_t in_red, uint32_t y)
{
    const struct convert_op op = {
        .pixels = *pixels, .route = CONVERT_COLOUR_TO_GRAY, .in_red = in_red};

    for (uint32_t x = 0; x < op.pixels.width; x++)
        convert_pixel(&op, x, y);
}

static void row_to_colour(const struct convert_op *op, uint32_t y)
{
    struct colour_row row;

    for (uint32_t x = 0; x < op->pixels.width; x += COLOUR_ROW_PIXELS) {
        const size_t count = min_u64(COLOUR_ROW_PIXELS, op->pixels.width - x);

        colour_row_read(&row, op, y, x, count);
        colour_row_write(&row, op->out_red, sample_out(&op->pixels, 3 * x, y), count);
    }
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct convert_op *op = untyped;

    for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++) {
        if (op->route == CONVERT_GRAY_TO_GRAY)
            memcpy(sample_out(&op->pixels, 0, y), op->pixels.in + y * op->pixels.in_pitch,
                   op->pixels.width);
        else if (op->route != CONVERT_COLOUR_TO_GRAY)
            row_to_colour(op, y);
        else if (op->in_red)
            row_to_gray(&op->pixels, 2, y);
        else
            row_to_gray(&op->pixels, 0, y);
    }
}

const struct step_kind step_convert = {
    .reads_only_luma = reads_only_luma, .speed = {1, 400}, IMAGE_STEP_FIELDS(convert)};

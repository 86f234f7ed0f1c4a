#include "kernels/steps/resize.h"

#include "kernels/rows.h"
#include "kernels/step.h"

#define STRIP_COLUMNS 1024U
/* Input pixels to one output pixel from which they are enough to keep a block busy. */
#define WIDE_AREA_PIXELS 256U

struct parameters {
    uint32_t width;
    uint32_t height;
    unsigned method;
};

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    static const char *const methods[] = {
        [RESIZE_LINEAR] = "linear", [RESIZE_NEAREST] = "nearest", [RESIZE_AREA] = "area", NULL};
    struct parameters *parameters = untyped;
    enum status status = STATUS_OK;

    if (arguments->count == 0)
        return failure(error, STATUS_BAD_PIPELINE, "the size is missing");
    for (unsigned i = 0; i < arguments->count && status == STATUS_OK; i++) {
        const struct step_argument *argument = &arguments->items[i];

        if (i > 1 || argument->key)
            status = step_refuse_argument(argument, error);
        else if (i == 0)
            status =
                step_parse_size(argument->value, &parameters->width, &parameters->height, error);
        else
            status = step_parse_choice(argument->value, methods, &parameters->method, error);
    }
    return status;
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;

    *out = shape_make(in->format, parameters->width, parameters->height, in->channels);
    return step_require_image("resize", in, false, error);
}

int resize_is_by_area(const void *parameters)
{
    return ((const struct parameters *)parameters)->method == RESIZE_AREA;
}

static struct resize_axis make_axis(uint32_t in, uint32_t out)
{
    double growth = (double)out / in;

    return (struct resize_axis){.growth = growth, .stride = 1 / growth, .length = in};
}

static bool chooses_rows(const void *untyped, const struct shape *in, struct row_choice *choice)
{
    const struct parameters *parameters = untyped;

    *choice = (struct row_choice){make_axis(in->height, parameters->height), parameters->method,
                                  parameters->height, 0};
    return parameters->method != RESIZE_AREA;
}

uint64_t resize_describe(struct resize_op *op, unsigned method, const struct view *in,
                         const struct view *out)
{

    *op = (struct resize_op){.across = make_axis(in->shape.width, out->shape.width),
                             .down = make_axis(in->shape.height, out->shape.height),
                             .method = (uint16_t)method,
                             .channels = in->shape.channels};
    if (op->method == RESIZE_AREA && (op->across.growth > 1 || op->down.growth > 1))
        op->method = RESIZE_AREA_ENLARGING;

    const uint64_t tiles = pixel_op_describe(&op->pixels, in, out);
    op->tile_a_pixel =
        op->method == RESIZE_AREA && in->shape.size / out->shape.size >= WIDE_AREA_PIXELS;
    return op->tile_a_pixel ? (uint64_t)out->shape.width * out->shape.height : tiles;
}

static uint64_t describe(void *op, const void *parameters, const struct view *in,
                         const struct view *out)
{
    return resize_describe(op, ((const struct parameters *)parameters)->method, in, out);
}

/* resize_pixel for a strip of columns, with each tap worked out once. */
static void blend_strip(const struct resize_op *op, uint32_t start, uint32_t count)
{
    struct resize_tap columns[STRIP_COLUMNS];

    for (uint32_t i = 0; i < count; i++)
        columns[i] = resize_tap_at(&op->across, op->method, start + i);
    for (uint32_t y = 0; y < op->pixels.height; y++) {
        const struct resize_tap row = resize_tap_at(&op->down, op->method, y);

        for (uint32_t i = 0; i < count; i++)
            resize_blend(op, &columns[i], &row, resize_output(op, start + i, y));
    }
}

static void run_on_cpu(const void *untyped)
{
    const struct resize_op op = *(const struct resize_op *)untyped;

    if (op.method == RESIZE_AREA) {
        for (uint32_t y = 0; y < op.pixels.height; y++)
            for (uint32_t x = 0; x < op.pixels.width; x++)
                resize_pixel(&op, x, y);
        return;
    }
    for (uint32_t x = 0; x < op.pixels.width; x += STRIP_COLUMNS)
        blend_strip(&op, x, (uint32_t)min_u64(STRIP_COLUMNS, op.pixels.width - x));
}

const struct step_kind step_resize = {.name = "resize",
                                      .parameters_size = sizeof(struct parameters),
                                      .parse = parse,
                                      .chooses_rows = chooses_rows,
                                      IMAGE_STEP_FIELDS(resize)};

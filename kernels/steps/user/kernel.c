#include "kernels/steps/user/kernel.h"

#include "kernels/steps/step.h"

#include <assert.h>
#include <string.h>

#define BLOCK_BYTES (16 * KIB)

static_assert(sizeof(struct cubatch_item) == 128 && sizeof(struct cubatch_batch) == 40 &&
                  offsetof(struct cubatch_item, first_block) ==
                      offsetof(struct op_header, first_tile),
              "kernels that are already compiled rely on these");

static enum status check(const struct option_value *options, struct error *error)
{
    if (options[KERNEL_OUT].number > 0 && options[KERNEL_SIZE].is_given)
        return failure(error, STATUS_BAD_PIPELINE, "an output of plain bytes has no size=");
    return STATUS_OK;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    static const enum format choices[] = {FORMAT_GRAY, FORMAT_RGB, FORMAT_BGR, FORMAT_TENSOR_F32};
    const struct option_value *made = &options[KERNEL_OUT];
    const struct option_value *size = &options[KERNEL_SIZE];
    const enum format format = made->is_given ? choices[made->choice] : (enum format)in->format;
    const enum format_family family = format_infos[format].family;
    const uint32_t width = size->is_given ? size->rectangle.width : in->width;
    const uint32_t height = size->is_given ? size->rectangle.height : in->height;

    if (made->number > 0) {
        *out = shape_make_run(FORMAT_BYTES, (uint64_t)made->number);
    } else if (width == 0 && format == FORMAT_TENSOR_F32 && in->type != TYPE_F32) {
        const struct shape bytes = shape_make_run(FORMAT_BYTES, in->size);

        *out = shape_make_run(FORMAT_F32, in->size);
        return step_require_floats(&bytes, error);
    } else if (width == 0 && format != in->format && format != FORMAT_TENSOR_F32) {
        return failure(error, STATUS_BAD_SHAPE,
                       "kernel %.64s makes an image of plain bytes: give its size=WxH",
                       options[KERNEL_NAME].name);
    } else if (width && family != FAMILY_PIXELS && family != FAMILY_TENSOR) {
        return failure(error, STATUS_BAD_SHAPE,
                       "kernel %.64s cannot make an image in %s: say what it makes with out=",
                       options[KERNEL_NAME].name, format_infos[format].name);
    } else if (width) {
        /* A kernel that changes a picture's size is taken to scale it. */
        *out = step_picture(in, format, width, height);
        if (in->width)
            step_map_points(out, (double)in->width / width, (double)in->height / height, 0, 0);
    }
    return STATUS_OK;
}

/* A kernel sees a typed array as a run of floats or of bytes. */
static struct cubatch_array array_of(const struct value *value)
{
    const struct shape *shape = value->shape;
    const unsigned format = shape->format != FORMAT_ARRAY ? shape->format
                            : shape->type == TYPE_F32     ? FORMAT_F32
                                                          : FORMAT_BYTES;

    return (struct cubatch_array){value->planes[0], value->size,   format,
                                  shape->width,     shape->height, shape->channels};
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct cubatch_item *item = op;

    item->blocks =
        options[KERNEL_BLOCKS].is_given
            ? (uint64_t)options[KERNEL_BLOCKS].number
            : min_u64(count_tiles(max_u64(in->size, out->size), BLOCK_BYTES), KERNEL_BLOCKS_MAX);
    item->in = array_of(in);
    item->out = array_of(out);
    for (unsigned i = 0; i < CUBATCH_ITEM_ARGUMENTS; i++)
        item->arguments[i] = options[KERNEL_NUMBERS + i].number;
    memset(item->reserved, 0, sizeof item->reserved);
    return item->blocks;
}

const struct step_kind step_kernel = {
    .spec = &kernel_spec,
    .code = {.op_size = sizeof(struct cubatch_item)},
    .needs_packed_input = true,
    .needs_packed_output = true,
    .runs_user_code = true,
    .alignment = 16,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .check = check,
    .shape = shape,
    .describe = describe,
};

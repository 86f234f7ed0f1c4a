#include "kernels/steps/user/kernel.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLOCK_BYTES (16 * KIB)
/* Of one item, so that a full batch stays within a grid. */
#define BLOCKS_MAX 65536U
#define OUTPUT_BYTES_MAX (1024 * GIB)

static_assert(sizeof(struct cubatch_item) == 128 && sizeof(struct cubatch_batch) == 40 &&
                  offsetof(struct cubatch_item, first_block) ==
                      offsetof(struct op_header, first_tile),
              "kernels that are already compiled rely on these");

struct parameters {
    char name[KERNEL_NAME_MAX + 1];
    double arguments[CUBATCH_ITEM_ARGUMENTS];
    unsigned argument_count;
    /* Zero, in each of these, follows the input. */
    enum format format;
    uint64_t bytes;
    uint32_t width;
    uint32_t height;
    uint64_t blocks;
};

const char *user_step_name(const void *parameters)
{
    return ((const struct parameters *)parameters)->name;
}

static enum status parse_count(const char *text, uint64_t most, uint64_t *count,
                               struct error *error)
{
    *count = text[strspn(text, "0123456789")] ? 0 : strtoull(text, NULL, 10);
    if (*count < 1 || *count > most)
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a whole number from 1 to %llu",
                       text, (unsigned long long)most);
    return STATUS_OK;
}

static enum status parse_output(struct parameters *parameters, const char *text,
                                struct error *error)
{
    static const char *const names[] = {"gray", "rgb", "bgr", "f32", NULL};
    static const enum format formats[] = {FORMAT_GRAY, FORMAT_RGB, FORMAT_BGR, FORMAT_TENSOR_F32};
    unsigned index = 0;

    if (*text >= '0' && *text <= '9')
        return parse_count(text, OUTPUT_BYTES_MAX, &parameters->bytes, error);
    if (step_parse_choice(text, names, &index, error))
        return error_status(error);
    parameters->format = formats[index];
    return STATUS_OK;
}

static enum status parse_argument(struct parameters *parameters,
                                  const struct step_argument *argument, struct error *error)
{
    const char *key = argument->key ? argument->key : "";
    char *end = NULL;

    if (strcasecmp(key, "out") == 0)
        return parse_output(parameters, argument->value, error);
    if (strcasecmp(key, "size") == 0)
        return step_parse_size(argument->value, &parameters->width, &parameters->height, error);
    if (strcasecmp(key, "blocks") == 0)
        return parse_count(argument->value, BLOCKS_MAX, &parameters->blocks, error);
    if (argument->key || parameters->argument_count == CUBATCH_ITEM_ARGUMENTS)
        return step_refuse_argument(argument, error);

    const double value = strtod(argument->value, &end);
    if (*end || !isfinite(value))
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is not a finite number",
                       argument->value);
    parameters->arguments[parameters->argument_count++] = value;
    return STATUS_OK;
}

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    struct parameters *parameters = untyped;

    if (arguments->count == 0 || arguments->items[0].key)
        return failure(error, STATUS_BAD_PIPELINE, "the kernel's name is missing");
    const size_t length = strlen(arguments->items[0].value);
    if (length > KERNEL_NAME_MAX)
        return failure(error, STATUS_BAD_PIPELINE, "the kernel's name is too long");
    memcpy(parameters->name, arguments->items[0].value, length);
    for (unsigned i = 1; i < arguments->count; i++)
        if (parse_argument(parameters, &arguments->items[i], error))
            return error_status(error);
    if (parameters->bytes && parameters->width)
        return failure(error, STATUS_BAD_PIPELINE, "an output of plain bytes has no size=");
    return STATUS_OK;
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;
    const enum format format = parameters->format ? parameters->format : (enum format)in->format;
    const struct format_info *info = &format_infos[format];
    const uint32_t width = parameters->width ? parameters->width : in->width;
    const uint32_t height = parameters->width ? parameters->height : in->height;

    if (parameters->bytes) {
        *out = (struct shape){.size = parameters->bytes};
    } else if (width == 0 && (format == in->format || format == FORMAT_TENSOR_F32)) {
        *out = (struct shape){.size = in->size,
                              .format = format == FORMAT_BYTES ? FORMAT_BYTES : FORMAT_F32};
        return out->format == FORMAT_F32 ? step_require_floats(in, error) : STATUS_OK;
    } else if (width == 0) {
        return failure(error, STATUS_BAD_SHAPE,
                       "kernel %.64s makes an image of plain bytes: give its size=WxH",
                       parameters->name);
    } else if (info->family == FAMILY_YUV || info->family == FAMILY_BYTES) {
        return failure(error, STATUS_BAD_SHAPE,
                       "kernel %.64s cannot make an image in %s: say what it makes with out=",
                       parameters->name, info->name);
    } else {
        *out = shape_make(format, width, height,
                          info->channels ? info->channels : (uint8_t)max_u64(in->channels, 1));
    }
    return STATUS_OK;
}

static struct cubatch_array array_of(const struct view *view)
{
    const struct shape *shape = &view->shape;

    return (struct cubatch_array){view->planes[0], shape->size,   shape->format,
                                  shape->width,    shape->height, shape->channels};
}

static uint64_t describe(void *op, const void *untyped, const struct view *in,
                         const struct view *out)
{
    const struct parameters *parameters = untyped;
    const uint64_t blocks =
        parameters->blocks
            ? parameters->blocks
            : min_u64(count_tiles(max_u64(in->shape.size, out->shape.size), BLOCK_BYTES),
                      BLOCKS_MAX);
    struct cubatch_item *item = op;

    item->blocks = blocks;
    item->in = array_of(in);
    item->out = array_of(out);
    memcpy(item->arguments, parameters->arguments, sizeof item->arguments);
    memset(item->reserved, 0, sizeof item->reserved);
    return blocks;
}

const struct step_kind step_kernel = {
    .name = "kernel",
    .needs_packed_input = true,
    .needs_packed_output = true,
    .alignment = 16,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .parameters_size = sizeof(struct parameters),
    .op_size = sizeof(struct cubatch_item),
    .parse = parse,
    .shape = shape,
    .describe = describe,
};

#include "daemon/supervisor/commands/arrays.h"

#include "daemon/supervisor/commands/choice.h"
#include "proto/util/base64.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* It is the size of the largest element. */
#define ARRAY_ALIGNMENT 8U

enum status arrays_read_shape(struct shape *shape, const cJSON *object, struct error *error)
{
#define X(symbol, number, name, bytes) [number] = (name),
    static const char *const types[TYPE_COUNT + 1] = {TYPE_TABLE(X)};
#undef X
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, "shape");
    uint64_t dimensions[RANK_MAX] = {0};
    bool valid = cJSON_IsArray(list) && cJSON_GetObjectItemCaseSensitive(object, "type");
    uint64_t rank = 0;
    uint32_t type = 0;

    for (const cJSON *length = valid ? list->child : NULL; length && valid;
         length = length->next, rank++) {
        const double value = cJSON_GetNumberValue(length);

        valid = value >= 0 && value <= (double)JSON_INTEGER_MAX && value == floor(value);
        dimensions[rank % RANK_MAX] = valid ? (uint64_t)value : 0;
    }
    if (!valid)
        return failure(
            error, STATUS_BAD_REQUEST,
            "an array needs a \"type\" such as \"i32\", and a \"shape\" that is a list of "
            "whole numbers");
    if (request_get_choice(object, "type", types, STATUS_BAD_SHAPE, &type, error))
        return error_status(error);
    return shape_of_array(shape, type, rank, dimensions, error);
}

static enum status check_keys(const cJSON *array, bool has_data, bool has_offset,
                              struct error *error)
{
    for (const cJSON *key = cJSON_IsObject(array) ? array->child : NULL; key; key = key->next)
        if (strcmp(key->string, "type") != 0 && strcmp(key->string, "shape") != 0 &&
            !(has_data && strcmp(key->string, "data") == 0) &&
            !(has_offset && strcmp(key->string, "offset") == 0))
            return failure(error, STATUS_BAD_REQUEST,
                           "here it has a \"type\", a \"shape\"%s and no \"%.40s\"",
                           has_data     ? ", \"data\""
                           : has_offset ? ", an \"offset\""
                                        : "",
                           key->string);
    return STATUS_OK;
}

static enum status check_data(const cJSON *array, const struct shape *shape, uint64_t items,
                              struct error *error)
{
    char text[SHAPE_TEXT_BYTES];
    const char *data = "";
    size_t size = 0;

    if (json_get_string(array, "data", true, &data, error) ||
        base64_decode(data, NULL, &size, error))
        return error_status(error);
    if (size % items || size / items != shape->size)
        return failure(error, STATUS_BAD_SHAPE, "the data is %zu bytes, but %s is %" PRIu64 "%s",
                       size, shape_text(shape, text), shape->size,
                       items > 1 ? " for each item of the stack" : "");
    return STATUS_OK;
}

static enum status add_array(struct array_layout *layout, const cJSON *array, uint64_t items,
                             bool has_offset, struct error *error)
{
    uint64_t offset = layout->item_bytes;
    struct shape shape;

    if (check_keys(array, items, has_offset, error) || arrays_read_shape(&shape, array, error) ||
        json_get_u64(array, "offset", has_offset, &offset, error) ||
        (items && check_data(array, &shape, items, error)) ||
        named_array_append(layout->lines, &layout->length, array->string, &shape, offset, error))
        return error_status(error);
    if (!has_offset)
        layout->item_bytes = round_up(offset + shape.size, ARRAY_ALIGNMENT);
    return STATUS_OK;
}

enum status arrays_read(struct array_layout *layout, const cJSON *request, uint64_t items,
                        struct error *error)
{
    static const char *const others[] = {"data", "type", "shape", "width", "height"};
    const cJSON *arrays = cJSON_GetObjectItemCaseSensitive(request, "arrays");
    const bool has_offsets = cJSON_GetObjectItemCaseSensitive(request, "size");
    const char *format = "bytes";
    struct named_arrays checked;

    layout->length = layout->item_bytes = 0;
    if (!cJSON_IsObject(arrays) || !arrays->child)
        return failure(error, STATUS_BAD_REQUEST,
                       "\"arrays\" must be an object, with an array for each name");
    if (json_get_u64(request, "size", false, &layout->item_bytes, error) ||
        json_get_string(request, "format", false, &format, error))
        return error_status(error);

    const char *clash = strcmp(format, "bytes") != 0 ? "format" : NULL;
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++)
        if (cJSON_GetObjectItemCaseSensitive(request, others[i]))
            clash = others[i];
    if (clash)
        return failure(error, STATUS_BAD_REQUEST,
                       "\"arrays\" is the whole item, so the request cannot also have \"%s\"",
                       clash);
    for (const cJSON *array = arrays->child; array; array = array->next)
        if (add_array(layout, array, items, has_offsets, error))
            return failure(error, error_status(error), "array \"%.40s\": %s", array->string,
                           error->message);
    return named_arrays_read(&checked, layout->lines, layout->item_bytes, error);
}

enum status arrays_fill(const cJSON *request, const char *set, uint64_t item_bytes, uint64_t items,
                        uint8_t *memory, struct error *error)
{
    const cJSON *given = cJSON_GetObjectItemCaseSensitive(request, "arrays")->child;
    struct named_arrays arrays;
    enum status status = named_arrays_read(&arrays, set, item_bytes, error);

    for (unsigned i = 0; !status && i < arrays.count; i++, given = given->next) {
        const struct named_array *array = &arrays.arrays[i];
        const char *data = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(given, "data"));
        uint8_t *bytes = malloc(strlen(data) + 1);
        size_t size = 0;

        status = bytes ? base64_decode(data, bytes, &size, error) : failure_memory(error);
        for (uint64_t item = 0; !status && item < items; item++)
            memcpy(memory + item * item_bytes + array->offset, bytes + item * array->shape.size,
                   array->shape.size);
        free(bytes);
    }
    return status;
}

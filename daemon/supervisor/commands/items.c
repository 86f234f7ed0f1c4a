#include "daemon/supervisor/commands/items.h"

#include "daemon/supervisor/commands/arrays.h"
#include "daemon/supervisor/commands/choice.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static enum status read_shape(struct shape *shape, const cJSON *request, uint64_t size,
                              struct error *error)
{
    static const char *const matrices[] = {"bt601", "bt709", "bt2020", NULL};
    static const char *const ranges[] = {"limited", "full", NULL};
    const bool is_typed = cJSON_GetObjectItemCaseSensitive(request, "type") ||
                          cJSON_GetObjectItemCaseSensitive(request, "shape");
    const char *name = is_typed ? "array" : "bytes";
    uint64_t width = 0;
    uint64_t height = 0;
    uint32_t matrix = 0;
    uint32_t range = 0;

    if (json_get_string(request, "format", false, &name, error))
        return error_status(error);
    const enum format format = format_from_name(name);
    if (format == FORMAT_COUNT)
        return failure(
            error, STATUS_BAD_SHAPE,
            "unknown format \"%.40s\"; an input is bytes, f32, gray, rgb, bgr, nv12, i420, "
            "i422, i444 or array",
            name);
    const bool is_image = format_infos[format].family != FAMILY_BYTES && format != FORMAT_ARRAY;
    if (json_get_u64(request, "width", is_image, &width, error) ||
        json_get_u64(request, "height", is_image, &height, error) ||
        request_get_choice(request, "matrix", matrices, STATUS_BAD_SHAPE, &matrix, error) ||
        request_get_choice(request, "range", ranges, STATUS_BAD_SHAPE, &range, error))
        return error_status(error);
    if (is_typed && (format != FORMAT_ARRAY || width || height))
        return failure(
            error, STATUS_BAD_SHAPE,
            "\"type\" and \"shape\" describe an array, which has no other format, width or height");
    return format == FORMAT_ARRAY
               ? arrays_read_shape(shape, request, error)
               : shape_of_input(shape, format, width, height, matrix, range, size, error);
}

/* A value is a string as the pipeline's text would have it, a number, or a list of numbers. */
static enum status append_parameter(char set[PARAMETER_TEXT_MAX + 1], size_t *length,
                                    const cJSON *value, struct error *error)
{
    const bool is_list = cJSON_IsArray(value);
    char text[PARAMETER_TEXT_MAX + 1];
    size_t used = 0;

    if (cJSON_IsString(value))
        return parameter_append(set, length, value->string, value->valuestring, error);
    text[0] = '\0';
    for (const cJSON *number = is_list ? value->child : value; number;
         number = is_list ? number->next : NULL) {
        if (!cJSON_IsNumber(number))
            return failure(error, STATUS_BAD_ARGUMENT,
                           "parameter \"%.40s\" must be a string, a number or a list of numbers",
                           value->string);
        (void)snprintf(text + used, sizeof text - used, "%s%.17g", used ? "/" : "",
                       number->valuedouble);
        used += strlen(text + used);
    }
    return parameter_append(set, length, value->string, text, error);
}

/* `object` is NULL if there are no parameters. */
static enum status add_set(struct item *item, const cJSON *object,
                           const struct array_layout *layout, struct error *error)
{
    char set[PARAMETER_TEXT_MAX + 1];
    size_t length = layout->length;

    if (object && !cJSON_IsObject(object))
        return failure(
            error, STATUS_BAD_REQUEST,
            "\"params\" must be an object, or for a stack a list with one for each item");
    memcpy(set, layout->lines, length + 1);
    for (const cJSON *value = object ? object->child : NULL; value; value = value->next)
        if (append_parameter(set, &length, value, error))
            return error_status(error);

    char *sets = realloc(item->sets, item->sets_size + length + 1);
    if (!sets)
        return failure_memory(error);
    memcpy(sets + item->sets_size, set, length + 1);
    item->sets = sets;
    item->sets_size += length + 1;
    item->set_count++;
    return STATUS_OK;
}

static enum status read_parameters(struct item *item, const cJSON *request,
                                   const struct array_layout *layout, struct error *error)
{
    const cJSON *given = cJSON_GetObjectItemCaseSensitive(request, "params");

    if (!cJSON_IsArray(given) || !item->stack)
        return given || item->has_arrays ? add_set(item, given, layout, error) : STATUS_OK;
    if ((uint64_t)cJSON_GetArraySize(given) != item->stack)
        return failure(error, STATUS_BAD_ARGUMENT, "\"params\" has %d sets for %" PRIu64 " items",
                       cJSON_GetArraySize(given), item->stack);
    for (const cJSON *set = given->child; set; set = set->next)
        if (add_set(item, set, layout, error))
            return error_status(error);
    return STATUS_OK;
}

enum status item_read(struct item *item, const cJSON *request, uint64_t size, bool has_data,
                      struct error *error)
{
    const bool is_stack = cJSON_GetObjectItemCaseSensitive(request, "stack");
    struct array_layout layout = {.length = 0};

    *item = (struct item){.has_arrays = cJSON_GetObjectItemCaseSensitive(request, "arrays")};
    if (json_get_u64(request, "stack", false, &item->stack, error))
        return error_status(error);
    if (is_stack && (item->stack < 1 || item->stack > STACK_ITEMS_MAX))
        return failure(error, item->stack ? STATUS_LIMIT : STATUS_BAD_REQUEST,
                       "\"stack\" is the number of items, from 1 to %u", STACK_ITEMS_MAX);

    const uint64_t count = max_u64(item->stack, 1);
    if ((item->has_arrays && arrays_read(&layout, request, has_data ? count : 0, error)) ||
        read_shape(&item->shape, request, item->has_arrays ? layout.item_bytes : size / count,
                   error))
        return error_status(error);
    return read_parameters(item, request, &layout, error);
}

void item_clear(struct item *item)
{
    free(item->sets);
    item->sets = NULL;
}

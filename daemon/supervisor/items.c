#include "daemon/supervisor/items.h"

#include "kernels/pipeline.h"
#include "proto/base64.h"

#include <stdlib.h>
#include <string.h>

/* An absent key gives 0, the first name. */
static enum status read_either(const cJSON *request, const char *key, const char *first,
                               const char *second, uint32_t *index, struct error *error)
{
    const char *text = first;

    if (json_get_string(request, key, false, &text, error))
        return error_status(error);
    *index = strcmp(text, second) == 0;
    if (!*index && strcmp(text, first) != 0)
        return failure(error, STATUS_BAD_SHAPE, "\"%s\" must be %s or %s, not \"%.40s\"", key,
                       first, second, text);
    return STATUS_OK;
}

static enum status read_input(struct shape *shape, const cJSON *request, uint64_t size,
                              struct error *error)
{
    const char *name = "bytes";
    uint64_t width = 0;
    uint64_t height = 0;
    uint32_t matrix = 0;
    uint32_t range = 0;

    if (json_get_string(request, "format", false, &name, error))
        return error_status(error);
    enum format format = format_from_name(name);
    if (format == FORMAT_COUNT)
        return failure(error, STATUS_BAD_SHAPE,
                       "unknown format \"%.40s\"; an input is bytes, gray, rgb, bgr, nv12, i420, "
                       "i422 or i444",
                       name);
    if (json_get_u64(request, "width", format != FORMAT_BYTES, &width, error) ||
        json_get_u64(request, "height", format != FORMAT_BYTES, &height, error) ||
        read_either(request, "matrix", "bt601", "bt709", &matrix, error) ||
        read_either(request, "range", "limited", "full", &range, error))
        return error_status(error);
    return shape_of_input(shape, format, width, height, matrix, range, size, error);
}

enum status item_read(struct item *item, const cJSON *request, uint64_t size, struct error *error)
{
    struct shape shapes[PIPELINE_STEPS_MAX + 1];
    struct pipeline pipeline;

    item->pipeline = "";
    if (json_get_string(request, "pipeline", true, &item->pipeline, error) ||
        pipeline_parse(&pipeline, item->pipeline, error))
        return error_status(error);

    enum status status = read_input(&shapes[0], request, size, error);
    if (!status)
        status = pipeline_shapes(&pipeline, shapes, error);
    if (!status) {
        item->in = shapes[0];
        item->out = shapes[pipeline.step_count];
    }
    pipeline_clear(&pipeline);
    return status;
}

cJSON *item_shape_json(const struct shape *shape)
{
    cJSON *object = cJSON_CreateObject();

    return json_keep_if(object,
                        json_add_string(object, "format", format_infos[shape->format].name) &&
                            json_add_u64(object, "width", shape->width) &&
                            json_add_u64(object, "height", shape->height) &&
                            json_add_u64(object, "channels", shape->channels) &&
                            json_add_u64(object, "size", shape->size));
}

cJSON *item_array_json(const struct shape *shape, const uint8_t *bytes)
{
    cJSON *object = item_shape_json(shape);
    char *text = base64_encode(bytes, shape->size);

    object = json_keep_if(object, text && json_add_string(object, "data", text));
    free(text);
    return object;
}

cJSON *item_stats_json(const uint64_t record[STATS_FIELDS])
{
    static const char *const names[STATS_FIELDS] = {"count", "min", "max", "sum", "runs"};
    cJSON *object = cJSON_CreateObject();
    bool complete = true;

    for (int field = 0; field < STATS_FIELDS && complete; field++) {
        if (record[STATS_COUNT] == 0 && (field == STATS_MIN || field == STATS_MAX))
            complete = json_add(object, names[field], cJSON_CreateNull());
        else
            complete = json_add_u64(object, names[field], record[field]);
    }
    return json_keep_if(object, complete);
}

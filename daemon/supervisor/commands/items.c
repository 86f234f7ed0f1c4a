#include "daemon/supervisor/commands/items.h"

#include "kernels/pipeline/pipeline.h"
#include "proto/util/base64.h"

#include <math.h>
#include <stdio.h>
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

enum status item_read_shape(struct shape *shape, const cJSON *request, uint64_t size,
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
        return failure(
            error, STATUS_BAD_SHAPE,
            "unknown format \"%.40s\"; an input is bytes, f32, gray, rgb, bgr, nv12, i420, "
            "i422 or i444",
            name);
    const bool is_image = format_infos[format].family != FAMILY_BYTES;
    if (json_get_u64(request, "width", is_image, &width, error) ||
        json_get_u64(request, "height", is_image, &height, error) ||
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

    enum status status = item_read_shape(&shapes[0], request, size, error);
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

static cJSON *array_json(const struct shape *shape, const uint8_t *bytes)
{
    cJSON *object = item_shape_json(shape);
    char *text = base64_encode(bytes, shape->size);

    object = json_keep_if(object, text && json_add_string(object, "data", text));
    free(text);
    return object;
}

static cJSON *stats_json(const uint64_t *record)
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

static cJSON *bbox_json(const uint64_t *record)
{
    static const char *const names[BBOX_FIELDS] = {"nonzero", "x", "y", "width", "height"};
    cJSON *object = cJSON_CreateObject();
    bool complete = true;

    for (int field = 0; field < BBOX_FIELDS && complete; field++)
        complete = json_add_u64(object, names[field], record[field]);
    return json_keep_if(object, complete);
}

static cJSON *sum_json(const uint64_t *record)
{
    cJSON *object = cJSON_CreateObject();
    char digits[32];
    double sum = 0;

    memcpy(&sum, &record[SUM_VALUE], sizeof sum);
    /* cJSON would settle for digits that read back nearly the same. */
    (void)snprintf(digits, sizeof digits, "%.17g", sum);
    return json_keep_if(
        object, json_add_u64(object, "count", record[SUM_COUNT]) &&
                    json_add(object, "sum", cJSON_CreateRaw(isfinite(sum) ? digits : "null")));
}

static cJSON *histogram_json(const uint8_t *bytes)
{
    cJSON *object = cJSON_CreateObject();
    cJSON *bins = cJSON_AddArrayToObject(object, "bins");
    bool complete = true;

    for (size_t bin = 0; bin < HISTOGRAM_BINS && complete; bin++) {
        uint64_t count = 0;

        memcpy(&count, bytes + bin * sizeof count, sizeof count);
        complete = json_add_u64(bins, NULL, count);
    }
    return json_keep_if(object, complete);
}

cJSON *item_result_json(const struct shape *shape, const uint8_t *bytes, const uint64_t *record)
{
    switch (shape->format) {
    case FORMAT_STATS:
        return stats_json(record);
    case FORMAT_BBOX:
        return bbox_json(record);
    case FORMAT_SUM:
        return sum_json(record);
    case FORMAT_HISTOGRAM:
        return histogram_json(bytes);
    default:
        return array_json(shape, bytes);
    }
}

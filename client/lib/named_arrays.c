#include "client/lib/named_arrays.h"

#include "client/lib/old_daemon.h"

#include <string.h>

static_assert(sizeof(struct cubatch_named_array) == 128, "the ABI");

static enum status check_array(const struct cubatch_named_array *arrays, uint32_t index,
                               struct shape *shape, struct error *error)
{
    static const uint64_t zeros[sizeof arrays->reserved / sizeof arrays->reserved[0]];
    const struct cubatch_named_array *array = &arrays[index];

    if (!array->name)
        return failure(error, STATUS_BAD_REQUEST, "the name of array %u is NULL", index);
    if (memcmp(array->reserved, zeros, sizeof zeros) != 0)
        return failure(error, STATUS_BAD_REQUEST,
                       "the reserved fields of array %u are set: start the struct as zeros", index);
    for (uint32_t i = 0; i < index; i++)
        if (strcmp(arrays[i].name, array->name) == 0)
            return failure(error, STATUS_BAD_ARGUMENT, "the array \"%.40s\" is given twice",
                           array->name);
    if (shape_of_array(shape, array->type, array->rank, array->dimensions, error))
        return failure(error, error_status(error), "array \"%.40s\": %s", array->name,
                       error->message);
    if (array->offset > JSON_INTEGER_MAX)
        return failure(error, STATUS_BAD_SHAPE,
                       "the array \"%.40s\" is outside its item: its offset is larger than any "
                       "memory",
                       array->name);
    return STATUS_OK;
}

enum status named_arrays_encode(const cubatch *gpu, const struct cubatch_job *job,
                                char set[PARAMETER_TEXT_MAX + 1], size_t *length,
                                struct error *error)
{
    const struct cubatch_extension *given = job->extension;

    if (old_daemon_check_models(gpu, error))
        return error_status(error);
    if (job->format != CUBATCH_BYTES)
        return failure(error, STATUS_BAD_SHAPE,
                       "the extension has named arrays, so the job's format must be CUBATCH_BYTES");
    if (given->array_count > MODEL_INPUTS_MAX)
        return failure(error, STATUS_LIMIT, "the item has %u named arrays, and the limit is %u",
                       given->array_count, MODEL_INPUTS_MAX);
    for (uint32_t i = 0; i < given->array_count; i++) {
        const struct cubatch_named_array *array = &given->arrays[i];
        struct shape shape;

        if (check_array(given->arrays, i, &shape, error) ||
            named_array_append(set, length, array->name, &shape, array->offset, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static cJSON *array_json(const struct cubatch_named_array *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON *dimensions = cJSON_AddArrayToObject(object, "shape");
    bool complete = dimensions && json_add_string(object, "type", type_infos[array->type].name) &&
                    json_add_u64(object, "offset", array->offset);

    for (uint32_t i = 0; i < array->rank && complete; i++)
        complete = json_add_u64(dimensions, NULL, array->dimensions[i]);
    return json_keep_if(object, complete);
}

bool named_arrays_add(cJSON *request, const struct cubatch_extension *given, uint64_t item_bytes)
{
    cJSON *arrays = cJSON_AddObjectToObject(request, "arrays");
    bool complete = arrays && json_add_u64(request, "size", item_bytes);

    for (uint32_t i = 0; i < given->array_count && complete; i++)
        complete = json_add(arrays, given->arrays[i].name, array_json(&given->arrays[i]));
    return complete;
}

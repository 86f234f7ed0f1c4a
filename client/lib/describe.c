/* The public calls that ask about a job without running it: what it would make, and how many like
 * it would fit a batch. */
#include "client/lib/errors.h"
#include "client/lib/extension.h"
#include "client/lib/image_file.h"
#include "client/lib/named_arrays.h"
#include "client/lib/old_daemon.h"
#include "client/lib/pipeline_cache.h"

#include <inttypes.h>
#include <string.h>

/* Finds the shape of one of the job's items. */
static enum status shape_of_item(const struct cubatch_job *job, const struct extension *extension,
                                 struct shape *shape, struct error *error)
{
    const uint64_t items = max_u64(extension->stack, 1);

    if (extension->has_array)
        return job->width || job->height
                   ? failure(error, STATUS_BAD_SHAPE, "an array has no width or height")
                   : shape_of_array(shape, extension->type, extension->rank, extension->dimensions,
                                    error);
    if (shape_of_input(shape, job->format, job->width, job->height, job->matrix, job->range,
                       job->input[0].size / items, error))
        return error_status(error);
    if (!shape->width && job->input[0].size % items)
        return failure(error, STATUS_BAD_SHAPE,
                       "the input is %" PRIu64 " bytes, which is not %" PRIu64 " items of one size",
                       job->input[0].size, items);
    return STATUS_OK;
}

static bool add_shape(cJSON *request, const struct shape *shape)
{
    if (shape->format != FORMAT_ARRAY)
        return json_add_string(request, "format", format_infos[shape->format].name) &&
               json_add_u64(request, "width", shape->width) &&
               json_add_u64(request, "height", shape->height) &&
               json_add_u64(request, "size", shape->size);

    cJSON *dimensions = cJSON_AddArrayToObject(request, "shape");
    bool complete = dimensions && json_add_string(request, "type", type_infos[shape->type].name);
    for (unsigned i = 0; i < shape->rank && complete; i++)
        complete = json_add_u64(dimensions, NULL, shape->dimensions[i]);
    return complete;
}

static enum status add_first_set(cJSON *request, const struct cubatch_extension *given,
                                 struct error *error)
{
    cJSON *set = cJSON_AddObjectToObject(request, "params");

    for (uint32_t i = 0; i < given->parameter_count; i++) {
        const struct cubatch_parameter *parameter = &given->parameters[i];

        if (cJSON_GetObjectItemCaseSensitive(set, parameter->name))
            return failure(error, STATUS_BAD_ARGUMENT, "parameter {%.40s} is given twice",
                           parameter->name);
        if (!json_add_string(set, parameter->name, parameter->value))
            return failure_memory(error);
    }
    return STATUS_OK;
}

/* Adds the job's first item to the request, sends the request, and frees it. The daemon is told
 * about an image file's picture, and not about the file. `pipeline` may be NULL. */
static enum status ask_about(cubatch *gpu, cJSON *request, const cubatch_pipeline *pipeline,
                             const struct cubatch_job *job, cJSON **result, struct error *error)
{
    const bool is_file = pipeline && pipeline->decodes && job->format == CUBATCH_BYTES;
    struct encoded_extension encoded;
    struct shape item;
    const bool failed = extension_encode_items(gpu, job, &encoded, error) ||
                        (is_file ? image_file_of_job(job, &item, error)
                                 : shape_of_item(job, &encoded.contents, &item, error)) ||
                        (job->extension && job->extension->parameter_count &&
                         add_first_set(request, job->extension, error));

    extension_clear(&encoded);
    if (failed) {
        cJSON_Delete(request);
        return error_status(error);
    }
    if (job->extension && job->extension->array_count)
        request = json_keep_if(request, named_arrays_add(request, job->extension, item.size));
    else
        request = json_keep_if(request, add_shape(request, &item));
    return control_call(gpu, request, NULL, result, NULL, error);
}

/* Only an open pipeline shows whether a text decodes, and which models its jobs get. Any other text
 * is not opened, because describing it must not need a handle, nor the kernels that it names. */
static bool should_open(const char *text, const struct cubatch_job *job)
{
    return (job->format == CUBATCH_BYTES && strstr(text, "decode")) || strstr(text, "model");
}

/* A pipeline keeps its models when their names come to mean others, so its text would not do. */
static cJSON *describe_request(const cubatch *gpu, const char *text,
                               const cubatch_pipeline *pipeline)
{
    if (!pipeline || !pipeline->model_names)
        return pipeline_request(gpu, "describe", text);

    cJSON *request = control_request_with_number("describe", "handle", pipeline->handle);
    return json_keep_if(request, json_add_bool(request, "details", true));
}

static enum status ask_to_describe(cubatch *gpu, const char *text, const struct cubatch_job *job,
                                   cJSON **result, struct error *error)
{
    const cubatch_pipeline *pipeline = text ? NULL : job->pipeline;
    cubatch_pipeline *borrowed = NULL;
    struct error refusal = {0};

    text = text ? text : job->pipeline->text;
    if (pipeline_check_length(text, error))
        return error_status(error);
    if (!pipeline && gpu->has_extension && should_open(text, job) &&
        !pipeline_cache_borrow(gpu, text, &borrowed, &refusal))
        pipeline = borrowed;

    const enum status status =
        ask_about(gpu, describe_request(gpu, text, pipeline), pipeline, job, result, error);
    if (borrowed)
        pipeline_cache_return(borrowed);
    if (status && !pipeline && refusal.status)
        return failure(error, error_status(&refusal), "%s", refusal.message);
    if (status && !gpu->has_extension)
        old_daemon_explain(error);
    return status;
}

static enum status refuse_output(struct error *error)
{
    return failure(error, STATUS_PROTOCOL,
                   "the daemon describes an output that this library does not know");
}

static enum status read_shape(const cJSON *result, struct cubatch_shape *shape, struct error *error)
{
    const char *format = "";
    uint64_t width = 0;
    uint64_t height = 0;
    uint64_t channels = 0;
    uint64_t size = 0;

    if (json_get_string(result, "format", true, &format, error) ||
        json_get_u64(result, "width", true, &width, error) ||
        json_get_u64(result, "height", true, &height, error) ||
        json_get_u64(result, "channels", true, &channels, error) ||
        json_get_u64(result, "size", true, &size, error) ||
        format_from_name(format) == FORMAT_COUNT)
        return refuse_output(error);
    *shape = (struct cubatch_shape){format_from_name(format), (uint32_t)width, (uint32_t)height,
                                    (uint32_t)channels, size};
    return STATUS_OK;
}

int cubatch_describe(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                     struct cubatch_shape *output)
{
    struct error *error = last_error();
    cJSON *result = NULL;

    if (connection_check(gpu, job && output && (pipeline || job->pipeline), error))
        return error_status(error);

    bool failed =
        ask_to_describe(gpu, pipeline, job, &result, error) || read_shape(result, output, error);
    cJSON_Delete(result);
    return failed ? error_status(error) : STATUS_OK;
}

/* Returns how many numbers the list has, or -1 if it has more than `most` or anything else. A list
 * that is missing is empty. */
static int read_numbers(const cJSON *object, const char *key, double *numbers, int most)
{
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, key);
    int count = 0;

    for (const cJSON *item = list ? list->child : NULL; item; item = item->next) {
        if (count == most || !cJSON_IsNumber(item))
            return -1;
        numbers[count++] = item->valuedouble;
    }
    return count;
}

static enum status read_layout(const cJSON *result, struct cubatch_layout *layout,
                               struct error *error)
{
    double dimensions[CUBATCH_RANK_MAX];
    const int rank = read_numbers(result, "shape", dimensions, CUBATCH_RANK_MAX);
    struct cubatch_shape shape = {0};
    const char *type = "";

    if (rank < 0 || read_shape(result, &shape, error) ||
        json_get_string(result, "type", true, &type, error) || type_from_name(type) == TYPE_COUNT)
        return refuse_output(error);
    *layout = (struct cubatch_layout){.size = shape.size,
                                      .format = shape.format,
                                      .type = type_from_name(type),
                                      .width = shape.width,
                                      .height = shape.height,
                                      .channels = shape.channels,
                                      .rank = (uint32_t)rank};
    for (int i = 0; i < rank; i++)
        layout->dimensions[i] = (uint64_t)dimensions[i];
    return read_numbers(result, "to_source", layout->to_source, 6) < 0 ? refuse_output(error)
                                                                       : STATUS_OK;
}

int cubatch_describe_results(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                             struct cubatch_layout *layouts, size_t *count)
{
    struct error *error = last_error();
    cJSON *reply = NULL;

    if (count)
        *count = 0;
    if (connection_check(gpu, job && layouts && count && (pipeline || job->pipeline), error))
        return error_status(error);
    if (!gpu->has_extension)
        return old_daemon_refuse(error);

    enum status status = ask_to_describe(gpu, pipeline, job, &reply, error);
    const cJSON *results = cJSON_GetObjectItemCaseSensitive(reply, "results");
    const int result_count = cJSON_GetArraySize(results);

    if (!status && (result_count < 1 || result_count > CUBATCH_RESULTS_MAX))
        status = refuse_output(error);
    for (int i = 0; i < result_count && !status; i++)
        status = read_layout(cJSON_GetArrayItem(results, i), &layouts[i], error);
    *count = status ? 0 : (size_t)result_count;
    cJSON_Delete(reply);
    return status;
}

static enum status read_capacity(const cJSON *result, struct cubatch_capacity *capacity,
                                 struct error *error)
{
    uint64_t driver = 0;
    uint64_t runtime = 0;

    *capacity = (struct cubatch_capacity){0};
    if (json_get_u64(result, "items", true, &capacity->items, error) ||
        json_get_u64(result, "item_bytes", true, &capacity->item_bytes, error) ||
        json_get_u64(result, "free", true, &capacity->free, error) ||
        json_get_u64(result, "total", true, &capacity->total, error) ||
        json_get_u64(result, "budget", true, &capacity->budget, error) ||
        json_get_u64(result, "used", true, &capacity->used, error) ||
        json_get_u64(result, "driver_version", true, &driver, error) ||
        json_get_u64(result, "runtime_version", true, &runtime, error))
        return failure(error, STATUS_PROTOCOL, "in the daemon's reply, %s", error->message);
    capacity->driver_version = (uint32_t)driver;
    capacity->runtime_version = (uint32_t)runtime;
    return STATUS_OK;
}

int cubatch_measure(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                    struct cubatch_capacity *capacity)
{
    static const struct cubatch_job nothing;
    struct error *error = last_error();
    cubatch_pipeline *borrowed = NULL;
    cJSON *result = NULL;

    if (connection_check(gpu, capacity && (!job || pipeline || job->pipeline), error) ||
        (job && pipeline && pipeline_cache_borrow(gpu, pipeline, &borrowed, error)))
        return error_status(error);

    const cubatch_pipeline *measured = borrowed || !job ? borrowed : job->pipeline;
    const uint64_t handle = measured ? measured->handle : 0;
    bool failed = ask_about(gpu, control_request_with_number("capacity", "handle", handle),
                            measured, job ? job : &nothing, &result, error) ||
                  read_capacity(result, capacity, error);
    cJSON_Delete(result);
    if (borrowed)
        pipeline_cache_return(borrowed);
    return failed ? error_status(error) : STATUS_OK;
}

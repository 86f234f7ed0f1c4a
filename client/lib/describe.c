/* The public calls that ask about a job without running it: what it would make, and how many like
 * it would fit a batch. */
#include "client/lib/errors.h"
#include "client/lib/pipeline_cache.h"
#include "proto/format.h"

/* Adds the shape of the job's input to the request, sends the request, and frees it. */
static enum status ask_about(cubatch *gpu, cJSON *request, const struct cubatch_job *job,
                             cJSON **result, struct error *error)
{
    struct shape in;

    if (shape_of_input(&in, job->format, job->width, job->height, job->matrix, job->range,
                       job->input[0].size, error)) {
        cJSON_Delete(request);
        return error_status(error);
    }
    bool complete = json_add_string(request, "format", format_infos[in.format].name) &&
                    json_add_u64(request, "width", in.width) &&
                    json_add_u64(request, "height", in.height) &&
                    json_add_u64(request, "size", in.size);
    return control_call(gpu, json_keep_if(request, complete), NULL, result, NULL, error);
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
        return failure(error, STATUS_PROTOCOL,
                       "the daemon describes an output that this library does not know");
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
    pipeline = pipeline ? pipeline : job->pipeline->text;

    bool failed = pipeline_check_length(pipeline, error) ||
                  ask_about(gpu, pipeline_request("describe", pipeline), job, &result, error) ||
                  read_shape(result, output, error);
    cJSON_Delete(result);
    return failed ? error_status(error) : STATUS_OK;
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

    const uint64_t handle = borrowed               ? borrowed->handle
                            : job && job->pipeline ? job->pipeline->handle
                                                   : 0;
    bool failed = ask_about(gpu, control_request_with_number("capacity", "handle", handle),
                            job ? job : &nothing, &result, error) ||
                  read_capacity(result, capacity, error);
    cJSON_Delete(result);
    if (borrowed)
        pipeline_cache_return(borrowed);
    return failed ? error_status(error) : STATUS_OK;
}

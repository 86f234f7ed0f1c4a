#include "client/lib/pipeline.h"

#include "client/lib/errors.h"
#include "client/lib/json_text.h"
#include "client/lib/old_daemon.h"
#include "proto/bounds.h"

#include <stdlib.h>
#include <string.h>

cJSON *pipeline_request(const cubatch *gpu, const char *command, const char *text)
{
    cJSON *request = control_request(command);

    return json_keep_if(request,
                        json_add_string(request, "pipeline", text) &&
                            (!gpu->has_extension || json_add_bool(request, "details", true)));
}

enum status pipeline_check_length(const char *text, struct error *error)
{
    if (strnlen(text, PIPELINE_TEXT_MAX + 1) > PIPELINE_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline is longer than %u bytes",
                       PIPELINE_TEXT_MAX);
    return STATUS_OK;
}

static void destroy(cubatch_pipeline *pipeline)
{
    cJSON_Delete(pipeline->kernel_names);
    cJSON_Delete(pipeline->model_names);
    free(pipeline->details);
    free(pipeline);
}

static void find_varying_results(cubatch_pipeline *pipeline, const cJSON *results)
{
    for (const cJSON *result = results->child; result; result = result->next) {
        const bool varies = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(result, "nullable")) ||
                            cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(result, "variable_size"));

        pipeline->results_vary |= varies;
        pipeline->needs_layouts |= varies && !cJSON_GetObjectItemCaseSensitive(result, "fields");
    }
}

static enum status read_details(cubatch_pipeline *pipeline, const cJSON *reply, struct error *error)
{
    const cJSON *results = cJSON_GetObjectItemCaseSensitive(reply, "results");
    const cJSON *kernels = cJSON_GetObjectItemCaseSensitive(reply, "kernels");
    const cJSON *models = cJSON_GetObjectItemCaseSensitive(reply, "models");
    const int result_count = cJSON_GetArraySize(results);
    uint64_t record_size = 0;

    /* Of the results, only a record has a size before there is a job. */
    if (result_count < 1 || result_count > CUBATCH_RESULTS_MAX || !cJSON_IsArray(kernels) ||
        json_get_u64(results->child, "size", false, &record_size, error))
        return failure(error, STATUS_PROTOCOL,
                       "the daemon gave the pipeline details that this library cannot read");
    pipeline->result_count = (uint32_t)result_count;
    find_varying_results(pipeline, results);
    pipeline->gives_record = record_size && ring_result_holds(record_size);
    pipeline->makes_record = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(reply, "record"));
    pipeline->has_output = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(reply, "output"));
    pipeline->keeps_state = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(reply, "stateful"));
    pipeline->decodes = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(reply, "decodes"));
    pipeline->decodes_video = cJSON_HasObjectItem(reply, "codec");
    pipeline->inputs =
        cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(reply, "inputs")) > 1 ? 2 : 1;
    pipeline->kernel_names = cJSON_Duplicate(kernels, true);
    if (cJSON_GetArraySize(models) && !(pipeline->model_names = cJSON_Duplicate(models, true)))
        return failure_memory(error);
    return pipeline->kernel_names ? STATUS_OK : failure_memory(error);
}

static enum status open_in_daemon(cubatch *gpu, const char *text, cubatch_pipeline *pipeline,
                                  struct error *error)
{
    cJSON *reply = NULL;
    enum status status =
        control_call(gpu, pipeline_request(gpu, "open", text), NULL, &reply, NULL, error);

    if (status && !gpu->has_extension)
        old_daemon_explain(error);
    if (!status && json_get_u64(reply, "handle", true, &pipeline->handle, error))
        status = failure(error, STATUS_PROTOCOL, "the daemon gave the pipeline no handle");
    if (!status && !gpu->has_extension && !old_daemon_add_details(reply, text))
        status = failure_memory(error);
    if (!status)
        status = read_details(pipeline, reply, error);
    if (status) {
        cJSON_Delete(reply);
        return status;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(reply, "handle");
    return json_text(reply, &pipeline->details, error);
}

enum status pipeline_open(cubatch *gpu, const char *text, struct list *list,
                          cubatch_pipeline **opened, struct error *error)
{
    if (pipeline_check_length(text, error))
        return error_status(error);
    cubatch_pipeline *pipeline = calloc(1, sizeof *pipeline + strlen(text) + 1);
    if (!pipeline)
        return failure_memory(error);

    const enum status status = open_in_daemon(gpu, text, pipeline, error);
    if (status) {
        if (pipeline->handle)
            control_release(gpu, "close", pipeline->handle);
        destroy(pipeline);
        return status;
    }
    pipeline->gpu = gpu;
    pipeline->users = 1;
    memcpy(pipeline->text, text, strlen(text) + 1);
    list_init(&pipeline->link);
    pthread_mutex_lock(&gpu->lock);
    pipeline->load_count = gpu->kernels.load_count;
    list_append(list, &pipeline->link);
    pthread_mutex_unlock(&gpu->lock);
    *opened = pipeline;
    return STATUS_OK;
}

bool pipeline_names_kernel(const cubatch_pipeline *pipeline, const char *name)
{
    return json_lists_string(pipeline->kernel_names, name);
}

bool pipeline_uses_kernel(const cubatch_pipeline *pipeline, const struct loaded_kernel *kernel)
{
    return pipeline_names_kernel(pipeline, kernel->name) &&
           kernel_table_resolve(&pipeline->gpu->kernels, kernel->name, pipeline->load_count) ==
               kernel;
}

int cubatch_pipeline_open(cubatch *gpu, const char *text, cubatch_pipeline **pipeline)
{
    struct error *error = last_error();

    if (pipeline)
        *pipeline = NULL;
    if (connection_check(gpu, text && pipeline, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->open_lock);
    const enum status status = pipeline_open(gpu, text, &gpu->pipelines.opened, pipeline, error);
    pthread_mutex_unlock(&gpu->open_lock);
    return status;
}

void cubatch_pipeline_close(cubatch_pipeline *pipeline)
{
    if (!pipeline)
        return;
    cubatch *gpu = pipeline->gpu;

    /* The pipeline stays listed until the daemon has closed it, because until then the daemon
     * refuses to unload its kernels. */
    if (!gpu->forked)
        control_release(gpu, "close", pipeline->handle);
    pthread_mutex_lock(&gpu->lock);
    list_remove(&pipeline->link);
    pthread_mutex_unlock(&gpu->lock);
    destroy(pipeline);
}

int cubatch_pipeline_makes_record(const cubatch_pipeline *pipeline)
{
    return pipeline && pipeline->makes_record;
}

int cubatch_pipeline_keeps_state(const cubatch_pipeline *pipeline)
{
    return pipeline && pipeline->keeps_state;
}

int cubatch_pipeline_inputs(const cubatch_pipeline *pipeline)
{
    return pipeline ? pipeline->inputs : 0;
}

const char *cubatch_pipeline_details(const cubatch_pipeline *pipeline)
{
    return pipeline ? pipeline->details : NULL;
}

void pipelines_clear(cubatch *gpu)
{
    list_for_each (node, &gpu->pipelines.opened)
        destroy(container_of(node, cubatch_pipeline, link));
    list_for_each (node, &gpu->pipelines.cached)
        destroy(container_of(node, cubatch_pipeline, link));
}

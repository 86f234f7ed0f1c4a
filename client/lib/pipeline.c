#include "client/lib/pipeline.h"

#include "client/lib/errors.h"
#include "client/lib/pipeline_text.h"
#include "proto/bounds.h"

#include <stdlib.h>
#include <string.h>

cJSON *pipeline_request(const char *command, const char *text)
{
    cJSON *request = control_request(command);

    return json_keep_if(request, json_add_string(request, "pipeline", text));
}

enum status pipeline_check_length(const char *text, struct error *error)
{
    if (strnlen(text, PIPELINE_TEXT_MAX + 1) > PIPELINE_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline is longer than %u bytes",
                       PIPELINE_TEXT_MAX);
    return STATUS_OK;
}

enum status pipeline_open(cubatch *gpu, const char *text, struct list *list,
                          cubatch_pipeline **opened, struct error *error)
{
    cJSON *result = NULL;

    if (pipeline_check_length(text, error))
        return error_status(error);
    cubatch_pipeline *pipeline = calloc(1, sizeof *pipeline + strlen(text) + 1);
    if (!pipeline)
        return failure_memory(error);

    enum status status =
        control_call(gpu, pipeline_request("open", text), NULL, &result, NULL, error);
    if (!status && json_get_u64(result, "handle", true, &pipeline->handle, error))
        status = failure(error, STATUS_PROTOCOL, "the daemon gave the pipeline no handle");
    pipeline->makes_record = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(result, "record"));
    pipeline->has_output = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(result, "output"));
    pipeline->keeps_state = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(result, "stateful"));
    pipeline->inputs =
        cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(result, "inputs")) > 1 ? 2 : 1;
    cJSON_Delete(result);
    if (status) {
        free(pipeline);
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

bool pipeline_uses_kernel(const cubatch_pipeline *pipeline, const struct loaded_kernel *kernel)
{
    return pipeline_text_names_kernel(pipeline->text, kernel->name) &&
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
    free(pipeline);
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

void pipelines_clear(cubatch *gpu)
{
    list_for_each (node, &gpu->pipelines.opened)
        free(container_of(node, cubatch_pipeline, link));
    list_for_each (node, &gpu->pipelines.cached)
        free(container_of(node, cubatch_pipeline, link));
}

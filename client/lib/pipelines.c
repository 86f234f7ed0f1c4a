/* Pipelines: those that the program opens, and those kept open for calls that give a text. */
#include "client/lib/connection.h"

#include <stdlib.h>
#include <string.h>

#define CACHED_MAX 64U

cJSON *pipeline_request(const char *command, const char *text)
{
    cJSON *request = control_request(command);

    return json_keep_if(request, json_add_string(request, "pipeline", text));
}

/* The daemon would refuse it too, but a line past its limit costs the connection. */
enum status pipeline_check_length(const char *text, struct error *error)
{
    if (strnlen(text, PIPELINE_TEXT_MAX + 1) > PIPELINE_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline is longer than %u bytes",
                       PIPELINE_TEXT_MAX);
    return STATUS_OK;
}

static enum status open_into(cubatch *gpu, const char *text, struct list *list,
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
    list_append(list, &pipeline->link);
    pthread_mutex_unlock(&gpu->lock);
    *opened = pipeline;
    return STATUS_OK;
}

int cubatch_pipeline_open(cubatch *gpu, const char *text, cubatch_pipeline **pipeline)
{
    struct error *error = last_error();

    if (pipeline)
        *pipeline = NULL;
    if (connection_check(gpu, text && pipeline, error))
        return error_status(error);
    return open_into(gpu, text, &gpu->opened_pipelines, pipeline, error);
}

void cubatch_pipeline_close(cubatch_pipeline *pipeline)
{
    if (!pipeline)
        return;
    cubatch *gpu = pipeline->gpu;

    pthread_mutex_lock(&gpu->lock);
    list_remove(&pipeline->link);
    pthread_mutex_unlock(&gpu->lock);
    if (!gpu->forked)
        control_give_back(gpu, "close", pipeline->handle);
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

enum status pipeline_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                            struct error *error)
{
    struct list *cached = &gpu->cached_pipelines;
    cubatch_pipeline *unused = NULL;
    size_t count = 0;

    *borrowed = NULL;
    pthread_mutex_lock(&gpu->lock);
    for (struct list *node = cached->previous; node != cached && !*borrowed;
         node = node->previous) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        count++;
        if (!pipeline->stale && strcmp(pipeline->text, text) == 0)
            *borrowed = pipeline;
        else if (pipeline->users == 0 && !pipeline->keeps_state)
            unused = pipeline;
    }
    if (*borrowed) {
        (*borrowed)->users++;
        list_remove(&(*borrowed)->link);
        list_append(cached, &(*borrowed)->link);
    }
    cubatch_pipeline *evicted = !*borrowed && count >= CACHED_MAX ? unused : NULL;
    if (evicted)
        list_remove(&evicted->link);
    pthread_mutex_unlock(&gpu->lock);

    cubatch_pipeline_close(evicted);
    return *borrowed ? STATUS_OK : open_into(gpu, text, cached, borrowed, error);
}

void pipeline_return(cubatch_pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->gpu->lock);
    const bool finished = --pipeline->users == 0 && pipeline->stale;
    if (finished)
        list_remove(&pipeline->link);
    pthread_mutex_unlock(&pipeline->gpu->lock);
    if (finished)
        cubatch_pipeline_close(pipeline);
}

void pipelines_forget_kernels(cubatch *gpu)
{
    for (cubatch_pipeline *found = NULL;; found = NULL) {
        pthread_mutex_lock(&gpu->lock);
        list_for_each (node, &gpu->cached_pipelines) {
            cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

            if (!pipeline->stale && strcasestr(pipeline->text, "kernel"))
                found = pipeline;
        }
        if (found) {
            found->stale = true;
            found->users++;
        }
        pthread_mutex_unlock(&gpu->lock);
        if (!found)
            return;
        pipeline_return(found);
    }
}

void pipelines_clear(cubatch *gpu)
{
    list_for_each (node, &gpu->opened_pipelines)
        free(container_of(node, cubatch_pipeline, link));
    list_for_each (node, &gpu->cached_pipelines)
        free(container_of(node, cubatch_pipeline, link));
}

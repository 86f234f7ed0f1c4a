/* The public calls that load and unload models. */
#include "client/lib/errors.h"
#include "client/lib/json_text.h"
#include "client/lib/old_daemon.h"
#include "client/lib/pipeline_cache.h"
#include "proto/model_bundle.h"
#include "proto/util/shm.h"

#include <stdlib.h>
#include <string.h>

/* Without a name that is `given`, it is the file's name without its folder and its extension. */
static enum status choose_name(const char *path, const char *given, char name[MODEL_NAME_MAX + 1],
                               struct error *error)
{
    const char *slash = strrchr(path, '/');
    const char *start = given ? given : slash ? slash + 1 : path;
    const char *dot = given ? NULL : strrchr(start, '.');
    const size_t length = dot && dot > start ? (size_t)(dot - start) : strlen(start);

    if (length > MODEL_NAME_MAX)
        return failure(error, STATUS_BAD_REQUEST,
                       "the model's name \"%.40s...\" is longer than %u bytes: give a shorter one",
                       start, MODEL_NAME_MAX);
    memcpy(name, start, length);
    name[length] = '\0';
    return STATUS_OK;
}

/* Records the model that the daemon has just loaded, or else unloads it. This frees `reply`. */
static enum status add_model(cubatch *gpu, const char *name, cJSON *reply, cubatch_model *model,
                             struct error *error)
{
    uint64_t handle = 0;
    char *details = NULL;
    bool is_added = false;

    if (json_get_u64(reply, "handle", true, &handle, error)) {
        cJSON_Delete(reply);
        return failure(error, STATUS_PROTOCOL, "the daemon gave the model no handle");
    }
    cJSON_DeleteItemFromObjectCaseSensitive(reply, "handle");
    if (!json_text(reply, &details, error)) {
        pthread_mutex_lock(&gpu->lock);
        is_added = model_table_add(&gpu->models, handle, name, details);
        pthread_mutex_unlock(&gpu->lock);
    }
    free(details);
    if (!is_added) {
        control_release(gpu, "unload_model", handle);
        return failure_memory(error);
    }
    pipeline_cache_forget_model(gpu, name);
    *model = handle;
    return STATUS_OK;
}

int cubatch_model_load(cubatch *gpu, const char *path, const char *name, cubatch_model *model)
{
    struct error *error = last_error();
    struct wire_fds bundle = {.count = 1};
    char chosen[MODEL_NAME_MAX + 1];
    cJSON *reply = NULL;
    uint64_t size = 0;

    if (model)
        *model = 0;
    /* The files are read before any lock is taken, because they may be large. */
    if (connection_check(gpu, path && model, error) || old_daemon_check_models(gpu, error) ||
        choose_name(path, name, chosen, error) || bundle_create(path, bundle.fds, &size, error))
        return error_status(error);

    cJSON *request = control_request_with_number("load_model", "size", size);
    request = json_keep_if(request, json_add_string(request, "name", chosen));
    pthread_mutex_lock(&gpu->open_lock);
    enum status status = control_call(gpu, request, &bundle, &reply, NULL, error);
    if (!status)
        status = add_model(gpu, chosen, reply, model, error);
    pthread_mutex_unlock(&gpu->open_lock);
    wire_fds_close(&bundle);
    return status;
}

int cubatch_model_unload(cubatch *gpu, cubatch_model model)
{
    struct error *error = last_error();

    if (connection_check(gpu, true, error))
        return error_status(error);
    if (!model)
        return STATUS_OK;
    if (old_daemon_check_models(gpu, error))
        return error_status(error);

    pthread_mutex_lock(&gpu->open_lock);
    const enum status status = control_call(gpu, control_request_with_handle("unload_model", model),
                                            NULL, NULL, NULL, error);
    pthread_mutex_lock(&gpu->lock);
    struct loaded_model *loaded = status ? NULL : model_table_find(&gpu->models, model);
    const bool was_current = loaded && model_table_is_current(&gpu->models, loaded);
    pthread_mutex_unlock(&gpu->lock);
    if (was_current)
        pipeline_cache_forget_model(gpu, loaded->name);
    if (loaded) {
        pthread_mutex_lock(&gpu->lock);
        model_table_remove(loaded);
        pthread_mutex_unlock(&gpu->lock);
    }
    pthread_mutex_unlock(&gpu->open_lock);
    return status;
}

int cubatch_model_details(cubatch *gpu, cubatch_model model, char **json)
{
    struct error *error = last_error();

    if (json)
        *json = NULL;
    if (connection_check(gpu, json, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    const struct loaded_model *loaded = model_table_find(&gpu->models, model);
    *json = loaded ? strdup(loaded->details) : NULL;
    pthread_mutex_unlock(&gpu->lock);
    if (!loaded)
        return failure(error, STATUS_BAD_HANDLE, "the model is unloaded or not this connection's");
    return *json ? STATUS_OK : failure_memory(error);
}

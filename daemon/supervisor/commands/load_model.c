#include "daemon/supervisor/commands/load_model.h"

#include "daemon/supervisor/commands/model_list.h"
#include "daemon/supervisor/commands/reply.h"
#include "daemon/supervisor/session/model_import.h"
#include "daemon/supervisor/session/model_messages.h"
#include "proto/util/base64.h"
#include "proto/util/shm.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static enum status check_permission(const struct caller *caller, struct error *error)
{
    const struct settings *settings = caller->context->settings;
    bool allowed = false;

    if (caller_is_allowed(caller, &settings->model_users, &settings->model_groups, &allowed,
                          error) ||
        (!allowed && caller_is_allowed(caller, &settings->kernel_users, &settings->kernel_groups,
                                       &allowed, error)))
        return error_status(error);
    if (!allowed)
        return failure(error, STATUS_DENIED,
                       "user %" PRIu32 " may not load models: the daemon's --model-users and "
                       "--model-groups say who may, and everyone may use those in its --models "
                       "folder",
                       caller->user->uid);
    return STATUS_OK;
}

static enum status write_data(const char *data, int *fd, struct error *error)
{
    uint8_t *bytes = malloc(strlen(data) + 1);
    size_t size = 0;
    enum status status = bytes ? base64_decode(data, bytes, &size, error) : failure_memory(error);

    if (!status)
        status = bundle_open(fd, error);
    /* A short write sets no errno, and means that memory has run out. */
    errno = ENOMEM;
    if (!status && write(*fd, bytes, size) != (ssize_t)size)
        status = failure_errno(error, "cannot keep the model");
    free(bytes);
    return status ? status : bundle_seal(*fd, error);
}

/* The caller closes `*fd`, even if this fails. */
static enum status take_memfd(struct caller *caller, const cJSON *request, int *fd,
                              struct error *error)
{
    const bool has_size = cJSON_GetObjectItemCaseSensitive(request, "size");
    const char *data = NULL;
    uint64_t stated = 0;
    uint64_t size = 0;

    /* The descriptor is taken first, so that a refusal does not leave it for the next request. */
    if ((has_size && caller_take_descriptor(caller, fd, error)) ||
        check_permission(caller, error) || json_get_u64(request, "size", false, &stated, error) ||
        json_get_string(request, "data", false, &data, error))
        return error_status(error);
    if (has_size == (data != NULL))
        return failure(error, STATUS_BAD_REQUEST,
                       "load_model needs a memfd and its \"size\", or the file in base64 as "
                       "\"data\", but not both");
    if (data)
        return write_data(data, fd, error);
    if (model_file_inspect(*fd, &size, error))
        return error_status(error);
    if (size != stated)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "the memfd has %" PRIu64 " bytes, but \"size\" is %" PRIu64, size, stated);
    return STATUS_OK;
}

static void unload(struct caller *caller, struct loaded_model *loaded)
{
    user_refund(caller->user, QUOTA_HANDLES, 1);
    model_hold_put(&loaded->hold);
    free(loaded);
}

/* The new handle takes over the request's hold. */
static enum status add_handle(struct caller *caller, cJSON *result, struct error *error)
{
    struct caller_models *models = &caller->models;
    struct loaded_model *loaded = malloc(sizeof *loaded);
    uint64_t handle = 0;

    if (loaded ? user_charge(caller->user, QUOTA_HANDLES, 1, error) : failure_memory(error)) {
        free(loaded);
        return error_status(error);
    }
    *loaded = (struct loaded_model){.hold = models->held.of[0], .load_order = ++models->loads};
    memcpy(loaded->name, models->name, sizeof loaded->name);
    models->held.of[0] = NULL;
    if (handle_add(&models->loaded, &caller->context->sessions->totals.handle_serial, loaded,
                   &handle, error) ||
        (!(json_add_u64(result, "handle", handle) &&
           json_add_string(result, "name", loaded->name) &&
           model_list_add_ports(result, loaded->hold->model)) &&
         failure_memory(error))) {
        handle_remove(&models->loaded, handle);
        unload(caller, loaded);
        return error_status(error);
    }
    return STATUS_OK;
}

static void fail(struct caller *caller, const struct error *cause)
{
    struct error error;

    model_holds_clear(&caller->models.held);
    error_format(&error, cause->status, 0, "model \"%.40s\": %s", caller->models.name,
                 cause->message);
    reply_fail(caller, cause->status == STATUS_BAD_MODEL ? &error : cause);
}

static void on_loaded(struct model_waiter *waiter, struct cached_model *model,
                      const struct error *error)
{
    struct caller *caller = container_of(waiter, struct caller, models.waiter);
    cJSON *result = model ? cJSON_CreateObject() : NULL;
    struct error next;

    if (model && !add_handle(caller, result, &next)) {
        reply_succeed(caller, result);
        return;
    }
    cJSON_Delete(result);
    fail(caller, model ? &next : error);
}

static void on_imported(struct model_waiter *waiter, struct cached_model *model,
                        const struct error *error)
{
    struct caller *caller = container_of(waiter, struct caller, models.waiter);
    struct caller_models *models = &caller->models;
    struct error next;

    if (!model ||
        model_hold_get(model, caller->user, models->name, false, models->held.of, &next)) {
        fail(caller, model ? &next : error);
    } else if (model_is_known(model)) {
        on_loaded(waiter, model, NULL);
    } else {
        waiter->question = (struct model_question){0};
        waiter->done = on_loaded;
        model_ask(model, waiter);
    }
}

static enum status check_room(const struct caller *caller, struct error *error)
{
    if (caller->models.loaded.count == MODELS_MAX)
        return failure(error, STATUS_LIMIT, "the connection has %u models, which is the limit",
                       MODELS_MAX);
    return STATUS_OK;
}

enum status load_model_start(struct caller *caller, const cJSON *request, struct error *error)
{
    struct caller_models *models = &caller->models;
    struct model_import *import = NULL;
    const char *name = "";
    int fd = -1;

    if (take_memfd(caller, request, &fd, error) ||
        json_get_string(request, "name", true, &name, error) || model_name_check(name, error) ||
        check_room(caller, error)) {
        fd_close(&fd);
        return error_status(error);
    }
    if (model_import_memfd(caller->context->model_cache, caller->user, fd, &import, error))
        return error_status(error);
    memcpy(models->name, name, strlen(name) + 1);
    models->waiter.done = on_imported;
    model_import_await(import, &models->waiter);
    return STATUS_OK;
}

enum status load_model_unload(struct caller *caller, const cJSON *request, struct error *error)
{
    uint64_t handle = 0;

    if (json_get_u64(request, "handle", true, &handle, error))
        return error_status(error);

    struct loaded_model *loaded = handle_remove(&caller->models.loaded, handle);
    if (!loaded)
        return failure(error, STATUS_BAD_HANDLE,
                       "model %" PRIu64 " is unloaded or not this connection's", handle);
    unload(caller, loaded);

    cJSON *result = cJSON_CreateObject();
    reply_succeed(caller, json_keep_if(result, json_add_u64(result, "handle", handle)));
    return STATUS_OK;
}

void load_model_unload_all(struct caller *caller)
{
    struct handle_table *table = &caller->models.loaded;

    for (uint32_t i = 0; i < table->capacity; i++)
        if (table->entries[i].object)
            unload(caller, handle_remove(table, table->entries[i].handle));
    handle_table_clear(table);
}

const struct loaded_model *load_model_find(const struct caller *caller, const char *name)
{
    const struct handle_table *table = &caller->models.loaded;
    const struct loaded_model *found = NULL;

    for (uint32_t i = 0; i < table->capacity; i++) {
        const struct loaded_model *loaded = table->entries[i].object;

        if (loaded && strcmp(loaded->name, name) == 0 &&
            (!found || loaded->load_order > found->load_order))
            found = loaded;
    }
    return found;
}

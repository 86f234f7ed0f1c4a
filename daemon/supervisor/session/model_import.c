#include "daemon/supervisor/session/model_import.h"

#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/shm.h"

#include <stdlib.h>
#include <string.h>

struct model_import {
    struct model_cache *cache;
    struct user *user;
    uint64_t charged_bytes;
    struct list waiters;
    uv_work_t work;
    /* While the work is queued, the rest belongs to its thread. */
    struct model_file *file;
    struct cached_model *candidate; /* It is NULL while the file is being read. */
    bool is_equal;
    struct error error;
    char path[]; /* It is empty for a client's memfd. */
};

static void do_work(uv_work_t *work)
{
    struct model_import *import = container_of(work, struct model_import, work);
    struct model_file *file = import->file;

    if (import->candidate)
        import->is_equal = model_file_equals(file, import->candidate->file);
    else if (!*import->path || !bundle_create(import->path, &file->fd, &file->size, &import->error))
        (void)model_file_read(file, &import->error);
}

static void refund(struct model_import *import)
{
    user_refund(import->user, QUOTA_MAPPED, import->charged_bytes);
    user_refund_descriptors(import->user, MODEL_DESCRIPTORS);
    import->cache->totals->model_bytes -= import->charged_bytes;
    user_put(import->user);
    model_file_dispose(import->file, import->cache->loop);
}

/* Takes the reference to `model`, which is NULL after a failure. */
static void finish(struct model_import *import, struct cached_model *model)
{
    refund(import);
    model_waiters_finish(&import->waiters, model, model ? NULL : &import->error);
    if (model)
        model_cache_put(model);
    free(import);
}

/* Entries are tried in the order of their ids. So of several imports of one new model, the first to
 * end adds it, and the others then find it. */
static struct cached_model *next_candidate(const struct model_import *import, uint64_t after_id)
{
    list_for_each (node, &import->cache->entries) {
        struct cached_model *model = container_of(node, struct cached_model, link);

        if (model->id > after_id && model->file->bundle.bytes == import->file->bundle.bytes)
            return model;
    }
    return NULL;
}

static void on_worked(uv_work_t *work, int result);

static enum status queue(struct model_import *import, struct error *error)
{
    return status_from_uv(uv_queue_work(import->cache->loop, &import->work, do_work, on_worked),
                          "start reading the model", error);
}

static void on_worked(uv_work_t *work, int result)
{
    struct model_import *import = container_of(work, struct model_import, work);
    struct cached_model *model = import->candidate;
    const uint64_t tried_id = model ? model->id : 0;

    (void)result;
    if (model && !import->is_equal) {
        model_cache_put(model);
        model = NULL;
    }
    if (!import->cache->loop || list_is_empty(&import->waiters))
        (void)failure(&import->error, STATUS_CANCELLED, "the model is no longer wanted");
    if (model || import->error.status) {
        finish(import, model);
        return;
    }
    import->candidate = next_candidate(import, tried_id);
    if (import->candidate && !queue(import, &import->error)) {
        model_cache_get(import->candidate);
        return;
    }
    if (!import->candidate && !model_cache_add(import->cache, import->file, &model, &import->error))
        import->file = NULL;
    finish(import, model);
}

/* `fd` is -1 and `size` is 0 for a path. */
static enum status start(struct model_cache *cache, struct user *user, const char *path, int fd,
                         uint64_t size, struct model_import **started, struct error *error)
{
    struct model_import *import = calloc(1, sizeof *import + strlen(path) + 1);
    struct model_file *file = calloc(1, sizeof *file);
    enum status status =
        import && file ? user_charge(user, QUOTA_MAPPED, size, error) : failure_memory(error);

    if (!status && (status = user_charge_descriptors(user, MODEL_DESCRIPTORS, error)))
        user_refund(user, QUOTA_MAPPED, size);
    if (status) {
        fd_close(&fd);
        free(file);
        free(import);
        return status;
    }
    *file = (struct model_file){.fd = fd, .size = size};
    *import =
        (struct model_import){.cache = cache, .user = user, .charged_bytes = size, .file = file};
    memcpy(import->path, path, strlen(path) + 1);
    list_init(&import->waiters);
    user->references++;
    cache->totals->model_bytes += size;
    if (queue(import, error)) {
        refund(import);
        free(import);
        return error_status(error);
    }
    *started = import;
    return STATUS_OK;
}

enum status model_import_memfd(struct model_cache *cache, struct user *user, int fd,
                               struct model_import **import, struct error *error)
{
    uint64_t size = 0;

    if (model_file_inspect(fd, &size, error) ||
        totals_check_room(cache->totals, "model", size, error)) {
        fd_close(&fd);
        return error_status(error);
    }
    return start(cache, user, "", fd, size, import, error);
}

enum status model_import_path(struct model_cache *cache, struct user *user, const char *path,
                              struct model_import **import, struct error *error)
{
    return start(cache, user, path, -1, 0, import, error);
}

void model_import_await(struct model_import *import, struct model_waiter *waiter)
{
    list_append(&import->waiters, &waiter->link);
}

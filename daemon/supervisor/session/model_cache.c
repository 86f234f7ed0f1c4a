#include "daemon/supervisor/session/model_cache.h"

#include "daemon/log.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define IDLE_MODELS_MAX 16U
/* Idle models' files may take one part in this many of the host's memory. */
#define IDLE_MEMORY_PARTS 8U

static void join_senders(struct cached_model *model)
{
    struct model_cache *cache = model->cache;

    list_append(&cache->senders, &model->sender_link);
    if (cache->loop)
        cache->on_sender(cache->context);
}

void model_cache_offer(struct cached_model *model)
{
    /* A model is sent again each time, in case the worker had no memory for it before. */
    model->must_send = true;
    join_senders(model);
}

void model_cache_evict(struct cached_model *model)
{
    if (model->references)
        return;
    assert(list_is_empty(&model->waiters));
    list_remove(&model->link);
    model_file_dispose(model->file, model->cache->loop);
    model->file = NULL;
    shm_unmap(model->info, sizeof *model->info);
    fd_close(&model->info_fd);
    if (model->was_sent) {
        join_senders(model);
    } else {
        list_remove(&model->sender_link);
        free(model);
    }
}

static void on_trim_due(uv_timer_t *timer)
{
    model_cache_trim(container_of(timer, struct model_cache, timer));
}

/* Returns how long an idle model may still stay. One that has not loaded stays only if its info
 * counts the workers that died while they loaded it, or a worker is loading it now. */
static uint64_t time_left_ns(const struct cached_model *model, uint64_t now_ns)
{
    const uint64_t keep_ns = model->cache->settings->model_keep_ms * NS_PER_MS;

    if (!model_is_known(model) && !model->is_asked && !model->info->unfinished_attempts)
        return 0;
    return keep_ns - min_u64(now_ns - model->idle_since_ns, keep_ns);
}

void model_cache_trim(struct model_cache *cache)
{
    const uint64_t bytes_max =
        (uint64_t)get_phys_pages() * (uint64_t)sysconf(_SC_PAGESIZE) / IDLE_MEMORY_PARTS;
    const uint64_t now_ns = clock_now_ns();

    for (;;) {
        struct cached_model *first = NULL;
        uint64_t first_ns = 0;
        uint64_t count = 0;
        uint64_t bytes = 0;

        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an evicted entry has left the list
        list_for_each (node, &cache->entries) {
            struct cached_model *model = container_of(node, struct cached_model, link);

            if (model->references)
                continue;
            const uint64_t left_ns =
                model->file->size > bytes_max ? 0 : time_left_ns(model, now_ns);

            count++;
            bytes += model->file->size;
            if (!first || left_ns < first_ns) {
                first = model;
                first_ns = left_ns;
            }
        }
        if (!first)
            return;
        if (first_ns && count <= cache->idle_max && bytes <= bytes_max) {
            if (cache->loop &&
                uv_timer_start(&cache->timer, on_trim_due, first_ns / NS_PER_MS + 1, 0) < 0)
                log_line("cannot start a timer, so idle models stay for longer");
            return;
        }
        model_cache_evict(first);
    }
}

void model_cache_get(struct cached_model *model)
{
    if (model->references++ == 0)
        model->cache->totals->model_bytes += model->file->size;
}

void model_cache_put(struct cached_model *model)
{
    if (--model->references)
        return;
    model->cache->totals->model_bytes -= model->file->size;
    model_cache_trim(model->cache);
}

enum status model_cache_add(struct model_cache *cache, struct model_file *file,
                            struct cached_model **added, struct error *error)
{
    struct cached_model *model = calloc(1, sizeof *model);
    void *info = NULL;

    if (!model)
        return failure_memory(error);
    model->info_fd = -1;
    if (shm_create("cubatch-model-info", sizeof *model->info, &model->info_fd, error) ||
        shm_map(model->info_fd, sizeof *model->info, &info, error)) {
        fd_close(&model->info_fd);
        free(model);
        return error_status(error);
    }
    model->cache = cache;
    model->id = ++cache->last_id;
    model->file = file;
    model->info = info;
    list_init(&model->link);
    list_init(&model->holds);
    list_init(&model->sender_link);
    list_init(&model->waiters);
    list_append(&cache->entries, &model->link);
    model_cache_get(model);
    *added = model;
    return STATUS_OK;
}

struct cached_model *model_cache_find(const struct model_cache *cache, uint64_t id)
{
    list_for_each (node, &cache->entries)
        if (container_of(node, struct cached_model, link)->id == id)
            return container_of(node, struct cached_model, link);
    return NULL;
}

void model_waiters_finish(struct list *waiters, struct cached_model *model,
                          const struct error *error)
{
    while (!list_is_empty(waiters)) {
        struct model_waiter *waiter = container_of(waiters->next, struct model_waiter, link);

        list_remove(&waiter->link);
        waiter->done(waiter, model, error);
    }
}

enum status model_cache_init(struct model_cache *cache, uv_loop_t *loop,
                             const struct settings *settings, struct totals *totals,
                             uint64_t idle_max, struct error *error)
{
    *cache = (struct model_cache){.loop = loop,
                                  .settings = settings,
                                  .totals = totals,
                                  .idle_max = min_u64(idle_max, IDLE_MODELS_MAX)};
    list_init(&cache->entries);
    list_init(&cache->senders);
    if (status_from_uv(uv_timer_init(loop, &cache->timer), "make a timer", error))
        return error_status(error);
    uv_unref((uv_handle_t *)&cache->timer);
    return STATUS_OK;
}

void model_cache_stop(struct model_cache *cache)
{
    if (cache->loop)
        uv_timer_stop(&cache->timer);
    cache->loop = NULL;
}

void model_cache_destroy(struct model_cache *cache)
{
    list_for_each (node, &cache->entries)
        model_cache_evict(container_of(node, struct cached_model, link));
    assert(list_is_empty(&cache->entries));
    list_for_each (node, &cache->senders)
        free(container_of(node, struct cached_model, sender_link));
}

#include "client/lib/pipeline_cache.h"

#include "client/lib/json_text.h"

#include <string.h>

#define CACHED_MAX 64U

/* Returns a stale pipeline that has no user, or NULL. The caller becomes its user. */
static cubatch_pipeline *take_stale(cubatch *gpu)
{
    cubatch_pipeline *found = NULL;

    pthread_mutex_lock(&gpu->lock);
    list_for_each (node, &gpu->pipelines.cached) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        if (pipeline->stale && pipeline->users == 0)
            found = pipeline;
    }
    if (found)
        found->users++;
    pthread_mutex_unlock(&gpu->lock);
    return found;
}

static void close_stale(cubatch *gpu)
{
    for (cubatch_pipeline *pipeline; (pipeline = take_stale(gpu));)
        cubatch_pipeline_close(pipeline);
}

/* If the cache is full, this closes its oldest pipeline that has no user and no state. */
static void make_room(cubatch *gpu)
{
    cubatch_pipeline *oldest = NULL;
    size_t count = 0;

    pthread_mutex_lock(&gpu->lock);
    list_for_each (node, &gpu->pipelines.cached) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        count++;
        if (!oldest && pipeline->users == 0 && !pipeline->keeps_state)
            oldest = pipeline;
    }
    if (oldest && count >= CACHED_MAX)
        oldest->stale = true;
    pthread_mutex_unlock(&gpu->lock);
    close_stale(gpu);
}

/* Returns the text's pipeline, or NULL if it is not open. The caller becomes one of its users. */
static cubatch_pipeline *take_by_text(cubatch *gpu, const char *text)
{
    struct list *cached = &gpu->pipelines.cached;
    cubatch_pipeline *found = NULL;

    pthread_mutex_lock(&gpu->lock);
    for (struct list *node = cached->previous; node != cached && !found; node = node->previous) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        if (!pipeline->stale && strcmp(pipeline->text, text) == 0)
            found = pipeline;
    }
    if (found) {
        found->users++;
        list_remove(&found->link);
        list_append(cached, &found->link);
    }
    pthread_mutex_unlock(&gpu->lock);
    return found;
}

enum status pipeline_cache_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                                  struct error *error)
{
    enum status status = STATUS_OK;

    *borrowed = take_by_text(gpu, text);
    if (*borrowed)
        return STATUS_OK;
    pthread_mutex_lock(&gpu->open_lock);
    /* Another thread may have opened the text meanwhile, and both must use the same state. */
    *borrowed = take_by_text(gpu, text);
    if (!*borrowed) {
        make_room(gpu);
        status = pipeline_open(gpu, text, &gpu->pipelines.cached, borrowed, error);
    }
    pthread_mutex_unlock(&gpu->open_lock);
    return status;
}

void pipeline_cache_return(cubatch_pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->gpu->lock);
    const bool must_close = pipeline->stale && pipeline->users == 1;
    if (!must_close)
        pipeline->users--;
    pthread_mutex_unlock(&pipeline->gpu->lock);
    if (must_close)
        cubatch_pipeline_close(pipeline);
}

void pipeline_cache_after_load(cubatch *gpu, const struct loaded_kernel *kernel)
{
    pthread_mutex_lock(&gpu->lock);
    list_for_each (node, &gpu->pipelines.cached) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        pipeline->stale |= pipeline_names_kernel(pipeline, kernel->name);
    }
    pthread_mutex_unlock(&gpu->lock);
    close_stale(gpu);
}

static bool any_in_use_with(const struct list *pipelines, const struct loaded_kernel *kernel)
{
    list_for_each (node, pipelines) {
        const cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        if (pipeline->users && pipeline_uses_kernel(pipeline, kernel))
            return true;
    }
    return false;
}

void pipeline_cache_before_unload(cubatch *gpu, const struct loaded_kernel *kernel)
{
    pthread_mutex_lock(&gpu->lock);
    if (!any_in_use_with(&gpu->pipelines.opened, kernel) &&
        !any_in_use_with(&gpu->pipelines.cached, kernel)) {
        list_for_each (node, &gpu->pipelines.cached) {
            cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

            pipeline->stale |= pipeline_uses_kernel(pipeline, kernel);
        }
    }
    pthread_mutex_unlock(&gpu->lock);
    close_stale(gpu);
}

void pipeline_cache_forget_model(cubatch *gpu, const char *name)
{
    pthread_mutex_lock(&gpu->lock);
    list_for_each (node, &gpu->pipelines.cached) {
        cubatch_pipeline *pipeline = container_of(node, cubatch_pipeline, link);

        pipeline->stale |= json_lists_string(pipeline->model_names, name);
    }
    pthread_mutex_unlock(&gpu->lock);
    close_stale(gpu);
}

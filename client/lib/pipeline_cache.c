#include "client/lib/pipeline_cache.h"

#include <string.h>

#define CACHED_MAX 64U

enum status pipeline_cache_borrow(cubatch *gpu, const char *text, cubatch_pipeline **borrowed,
                                  struct error *error)
{
    struct list *cached = &gpu->pipelines.cached;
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
    return *borrowed ? STATUS_OK : pipeline_open(gpu, text, cached, borrowed, error);
}

void pipeline_cache_return(cubatch_pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->gpu->lock);
    const bool finished = --pipeline->users == 0 && pipeline->stale;
    if (finished)
        list_remove(&pipeline->link);
    pthread_mutex_unlock(&pipeline->gpu->lock);
    if (finished)
        cubatch_pipeline_close(pipeline);
}

void pipeline_cache_forget_kernels(cubatch *gpu)
{
    for (cubatch_pipeline *found = NULL;; found = NULL) {
        pthread_mutex_lock(&gpu->lock);
        list_for_each (node, &gpu->pipelines.cached) {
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
        pipeline_cache_return(found);
    }
}

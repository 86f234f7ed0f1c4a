#include "daemon/worker/pinner.h"

#include "daemon/log.h"
#include "proto/shm.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/eventfd.h>

static void map_region(struct backend *backend, struct region *region)
{
    void *host = NULL;
    struct error error;

    if (shm_map(region->fd, region->size, &host, &region->error) == STATUS_OK) {
        region->host = host;
        if (backend->calls->pin(backend, host, region->size, &region->device, &error)) {
            log_line("a region of %" PRIu64 " bytes stays unpinned: %s", region->size,
                     error.message);
            region->device = NULL;
        }
    }
    fd_close(&region->fd);
}

static void unmap_region(struct backend *backend, struct region *region)
{
    struct error error;

    /* If CUDA still knew these addresses, it would take the next mapping there for this one. */
    if (region->device && backend->calls->unpin(backend, region->host, &error))
        log_line("a region of %" PRIu64 " bytes stays mapped: %s", region->size, error.message);
    else
        shm_unmap(region->host, region->size);
}

static struct region *pop(struct list *regions)
{
    if (list_is_empty(regions))
        return NULL;
    struct region *region = container_of(regions->next, struct region, link);

    list_remove(&region->link);
    return region;
}

static void *run(void *argument)
{
    struct pinner *pinner = argument;

    pthread_mutex_lock(&pinner->lock);
    while (!pinner->stopping) {
        struct region *region = pop(&pinner->waiting);

        if (!region) {
            pthread_cond_wait(&pinner->changed, &pinner->lock);
            continue;
        }
        pthread_mutex_unlock(&pinner->lock);
        if (region->fd >= 0)
            map_region(pinner->backend, region);
        else
            unmap_region(pinner->backend, region);
        pthread_mutex_lock(&pinner->lock);
        list_append(&pinner->finished, &region->link);
        event_raise(pinner->done_fd);
    }
    pthread_mutex_unlock(&pinner->lock);
    return NULL;
}

enum status pinner_start(struct pinner *pinner, struct backend *backend, struct error *error)
{
    *pinner = (struct pinner){.backend = backend,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&pinner->waiting);
    list_init(&pinner->finished);

    int failed = pinner->done_fd < 0 ? errno : pthread_create(&pinner->thread, NULL, run, pinner);
    if (!failed)
        return STATUS_OK;
    fd_close(&pinner->done_fd);
    errno = failed;
    return failure_errno(error, "cannot start the pinning thread");
}

void pinner_stop(struct pinner *pinner)
{
    pthread_mutex_lock(&pinner->lock);
    assert(list_is_empty(&pinner->waiting) && list_is_empty(&pinner->finished));
    pinner->stopping = true;
    pthread_mutex_unlock(&pinner->lock);
    pthread_cond_signal(&pinner->changed);
    pthread_join(pinner->thread, NULL);
    fd_close(&pinner->done_fd);
}

void pinner_submit(struct pinner *pinner, struct region *region)
{
    list_init(&region->link);
    pthread_mutex_lock(&pinner->lock);
    list_append(&pinner->waiting, &region->link);
    pthread_mutex_unlock(&pinner->lock);
    pthread_cond_signal(&pinner->changed);
}

struct region *pinner_collect(struct pinner *pinner)
{
    pthread_mutex_lock(&pinner->lock);
    struct region *region = pop(&pinner->finished);
    if (!region)
        event_clear(pinner->done_fd);
    pthread_mutex_unlock(&pinner->lock);
    return region;
}

#include "daemon/worker/helper.h"

#include "proto/shm.h"

#include <assert.h>
#include <sys/eventfd.h>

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
    struct helper *helper = argument;

    pthread_mutex_lock(&helper->lock);
    while (!helper->stopping) {
        struct region *region = pop(&helper->waiting);

        if (!region) {
            pthread_cond_wait(&helper->changed, &helper->lock);
            continue;
        }
        pthread_mutex_unlock(&helper->lock);
        region_do_task(region, helper->backend);
        pthread_mutex_lock(&helper->lock);
        list_append(&helper->finished, &region->link);
        event_raise(helper->done_fd);
    }
    pthread_mutex_unlock(&helper->lock);
    return NULL;
}

enum status helper_start(struct helper *helper, struct backend *backend, struct error *error)
{
    *helper = (struct helper){.backend = backend,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&helper->waiting);
    list_init(&helper->finished);

    int failed = helper->done_fd < 0 ? errno : pthread_create(&helper->thread, NULL, run, helper);
    if (!failed)
        return STATUS_OK;
    fd_close(&helper->done_fd);
    errno = failed;
    return failure_errno(error, "cannot start the helper thread");
}

void helper_stop(struct helper *helper)
{
    pthread_mutex_lock(&helper->lock);
    assert(list_is_empty(&helper->waiting) && list_is_empty(&helper->finished));
    helper->stopping = true;
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_signal(&helper->changed);
    pthread_join(helper->thread, NULL);
    fd_close(&helper->done_fd);
}

void helper_submit(struct helper *helper, struct region *region, enum task task)
{
    region->task = task;
    region->users += task != TASK_DROP;
    list_init(&region->link);
    pthread_mutex_lock(&helper->lock);
    list_append(&helper->waiting, &region->link);
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_signal(&helper->changed);
}

struct region *helper_collect(struct helper *helper)
{
    pthread_mutex_lock(&helper->lock);
    struct region *region = pop(&helper->finished);
    if (!region)
        event_clear(helper->done_fd);
    pthread_mutex_unlock(&helper->lock);
    return region;
}

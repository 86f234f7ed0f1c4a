#include "daemon/worker/memory/blocking_thread.h"

#include "proto/util/shm.h"

#include <assert.h>
#include <sys/eventfd.h>

static struct chore *pop(struct list *chores)
{
    if (list_is_empty(chores))
        return NULL;
    struct chore *chore = container_of(chores->next, struct chore, link);

    list_remove(&chore->link);
    return chore;
}

static void *run(void *argument)
{
    struct helper *helper = argument;

    pthread_mutex_lock(&helper->lock);
    while (!helper->stopping) {
        struct chore *chore = pop(&helper->waiting);

        if (!chore) {
            pthread_cond_wait(&helper->changed, &helper->lock);
            continue;
        }
        pthread_mutex_unlock(&helper->lock);
        chore->run(chore, helper->backend);
        pthread_mutex_lock(&helper->lock);
        list_append(&helper->finished, &chore->link);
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
    list_init(&helper->held);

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

static void start(struct helper *helper, struct chore *chore)
{
    pthread_mutex_lock(&helper->lock);
    list_append(&helper->waiting, &chore->link);
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_signal(&helper->changed);
}

void helper_submit(struct helper *helper, struct chore *chore)
{
    list_init(&chore->link);
    if (chore->needs_quiet)
        list_append(&helper->held, &chore->link);
    else
        start(helper, chore);
}

void helper_let_go(struct helper *helper, bool kernels_run)
{
    helper->kernels_turn = false;
    if (kernels_run || helper->let_go)
        return;
    for (struct chore *chore; (chore = pop(&helper->held)); helper->let_go++)
        start(helper, chore);
}

struct chore *helper_collect(struct helper *helper)
{
    pthread_mutex_lock(&helper->lock);
    struct chore *chore = pop(&helper->finished);
    if (!chore)
        event_clear(helper->done_fd);
    pthread_mutex_unlock(&helper->lock);
    if (chore && chore->needs_quiet && --helper->let_go == 0)
        helper->kernels_turn = true;
    return chore;
}

#include "daemon/worker/memory/blocking_thread.h"

#include "proto/util/shm.h"

#include <assert.h>
#include <sys/eventfd.h>

static struct task *pop(struct list *tasks)
{
    if (list_is_empty(tasks))
        return NULL;
    struct task *task = container_of(tasks->next, struct task, link);

    list_remove(&task->link);
    return task;
}

static void *run(void *argument)
{
    struct blocking_thread *blocking = argument;

    pthread_mutex_lock(&blocking->lock);
    while (!blocking->stopping) {
        struct task *task = pop(&blocking->waiting);

        if (!task) {
            pthread_cond_wait(&blocking->changed, &blocking->lock);
            continue;
        }
        pthread_mutex_unlock(&blocking->lock);
        task->run(task, blocking->backend);
        pthread_mutex_lock(&blocking->lock);
        list_append(&blocking->finished, &task->link);
        event_raise(blocking->done_fd);
    }
    pthread_mutex_unlock(&blocking->lock);
    return NULL;
}

enum status blocking_thread_start(struct blocking_thread *blocking, struct backend *backend,
                                  struct error *error)
{
    *blocking = (struct blocking_thread){.backend = backend,
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&blocking->waiting);
    list_init(&blocking->finished);
    list_init(&blocking->held);

    int failed =
        blocking->done_fd < 0 ? errno : pthread_create(&blocking->thread, NULL, run, blocking);
    if (!failed)
        return STATUS_OK;
    fd_close(&blocking->done_fd);
    errno = failed;
    return failure_errno(error, "cannot start the blocking thread");
}

void blocking_thread_stop(struct blocking_thread *blocking)
{
    pthread_mutex_lock(&blocking->lock);
    assert(list_is_empty(&blocking->waiting) && list_is_empty(&blocking->finished));
    blocking->stopping = true;
    pthread_mutex_unlock(&blocking->lock);
    pthread_cond_signal(&blocking->changed);
    pthread_join(blocking->thread, NULL);
    fd_close(&blocking->done_fd);
}

static void start(struct blocking_thread *blocking, struct task *task)
{
    pthread_mutex_lock(&blocking->lock);
    list_append(&blocking->waiting, &task->link);
    pthread_mutex_unlock(&blocking->lock);
    pthread_cond_signal(&blocking->changed);
}

void blocking_thread_submit(struct blocking_thread *blocking, struct task *task)
{
    list_init(&task->link);
    if (task->needs_quiet)
        list_append(&blocking->held, &task->link);
    else
        start(blocking, task);
}

void blocking_thread_release_held(struct blocking_thread *blocking, bool kernels_run)
{
    blocking->kernels_turn = false;
    if (kernels_run || blocking->released)
        return;
    for (struct task *task; (task = pop(&blocking->held)); blocking->released++)
        start(blocking, task);
}

struct task *blocking_thread_collect(struct blocking_thread *blocking)
{
    pthread_mutex_lock(&blocking->lock);
    struct task *task = pop(&blocking->finished);
    if (!task)
        event_clear(blocking->done_fd);
    pthread_mutex_unlock(&blocking->lock);
    if (task && task->needs_quiet && --blocking->released == 0)
        blocking->kernels_turn = true;
    return task;
}

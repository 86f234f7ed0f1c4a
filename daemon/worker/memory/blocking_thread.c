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

static void *run(struct blocking_thread *blocking, struct list *waiting)
{
    pthread_mutex_lock(&blocking->lock);
    while (!blocking->stopping) {
        struct task *task = pop(waiting);

        if (!task) {
            pthread_cond_wait(&blocking->changed, &blocking->lock);
            continue;
        }
        pthread_mutex_unlock(&blocking->lock);
        const bool is_done = task->run(task, blocking->backend);
        pthread_mutex_lock(&blocking->lock);
        list_append(is_done ? &blocking->finished : waiting, &task->link);
        if (is_done)
            event_raise(blocking->done_fd);
    }
    pthread_mutex_unlock(&blocking->lock);
    return NULL;
}

static void *run_for_slabs(void *blocking)
{
    return run(blocking, &((struct blocking_thread *)blocking)->waiting[true]);
}

static void *run_for_others(void *blocking)
{
    return run(blocking, &((struct blocking_thread *)blocking)->waiting[false]);
}

enum status blocking_thread_start(struct blocking_thread *blocking, struct backend *backend,
                                  struct error *error)
{
    *blocking = (struct blocking_thread){.backend = backend,
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    list_init(&blocking->waiting[false]);
    list_init(&blocking->waiting[true]);
    list_init(&blocking->finished);
    list_init(&blocking->held);

    /* A worker that cannot start ends, so nothing is undone after a failure. */
    if (blocking->done_fd < 0 ||
        (errno = pthread_create(&blocking->threads[false], NULL, run_for_others, blocking)) ||
        (errno = pthread_create(&blocking->threads[true], NULL, run_for_slabs, blocking)))
        return failure_errno(error, "cannot start the blocking threads");
    return STATUS_OK;
}

void blocking_thread_stop(struct blocking_thread *blocking)
{
    pthread_mutex_lock(&blocking->lock);
    assert(list_is_empty(&blocking->waiting[false]) && list_is_empty(&blocking->waiting[true]) &&
           list_is_empty(&blocking->finished));
    blocking->stopping = true;
    pthread_mutex_unlock(&blocking->lock);
    pthread_cond_broadcast(&blocking->changed);
    pthread_join(blocking->threads[false], NULL);
    pthread_join(blocking->threads[true], NULL);
    fd_close(&blocking->done_fd);
}

static void start(struct blocking_thread *blocking, struct task *task)
{
    pthread_mutex_lock(&blocking->lock);
    list_append(&blocking->waiting[task->is_for_slab], &task->link);
    pthread_mutex_unlock(&blocking->lock);
    pthread_cond_broadcast(&blocking->changed);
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

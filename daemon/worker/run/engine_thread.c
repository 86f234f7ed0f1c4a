#include "daemon/worker/run/engine_thread.h"

#include "proto/util/clock.h"
#include "proto/util/shm.h"

/* Waking from sleep takes about 50 microseconds, in which the device may have nothing to do. */
static void await_start(struct engine_thread *thread)
{
    for (const uint64_t until_ns = clock_now_ns() + thread->spin_ns; clock_now_ns() < until_ns;
         clock_relax())
        if (sem_trywait(&thread->start) == 0)
            return;
    /* Only a signal can make this fail. */
    while (sem_wait(&thread->start) < 0)
        continue;
}

static void *run(void *argument)
{
    struct engine_thread *thread = argument;

    for (;;) {
        await_start(thread);
        if (thread->is_stopping)
            return NULL;

        const uint64_t start_ns = clock_now_ns();
        thread->work(thread);
        thread->run_ns = clock_now_ns() - start_ns;
        atomic_store(&thread->is_running, false);
        event_raise(thread->done_fd);
    }
}

enum status engine_thread_create(struct engine_thread *thread, void (*work)(struct engine_thread *),
                                 int done_fd, uint64_t spin_ns, struct error *error)
{
    if (thread->work)
        return STATUS_OK;
    thread->work = work;
    thread->done_fd = done_fd;
    thread->spin_ns = spin_ns;
    if (sem_init(&thread->start, 0, 0) == 0 &&
        (errno = pthread_create(&thread->thread, NULL, run, thread)) == 0)
        return STATUS_OK;
    thread->work = NULL;
    return failure_errno(error, "cannot start an engine's thread");
}

/* The count is never above 1, so this cannot fail. */
static void wake(struct engine_thread *thread)
{
    (void)sem_post(&thread->start);
}

void engine_thread_destroy(struct engine_thread *thread)
{
    if (!thread->work)
        return;
    thread->is_stopping = true;
    wake(thread);
    pthread_join(thread->thread, NULL);
    (void)sem_destroy(&thread->start);
}

void engine_thread_run(struct engine_thread *thread)
{
    atomic_store(&thread->is_running, true);
    wake(thread);
}

#include "daemon/worker/run/engine_thread.h"

#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <stdlib.h>

static void *run(void *argument)
{
    struct engine_thread *thread = argument;

    for (;;) {
        /* Only a signal can make this fail. */
        while (sem_wait(&thread->start) < 0)
            continue;
        if (thread->is_stopping)
            return NULL;

        const uint64_t start_ns = clock_now_ns();
        thread->kind->run(thread->engine, thread->lane, &thread->batch);
        thread->run_ns = clock_now_ns() - start_ns;
        atomic_store(&thread->is_running, false);
        event_raise(thread->done_fd);
    }
}

struct engine_thread *engine_thread_create(const struct engine_kind *kind, struct engine *engine,
                                           unsigned lane, int done_fd, struct error *error)
{
    struct engine_thread *thread = calloc(1, sizeof *thread);

    if (!thread) {
        (void)failure_memory(error);
        return NULL;
    }
    thread->kind = kind;
    thread->engine = engine;
    thread->lane = lane;
    thread->done_fd = done_fd;
    if (sem_init(&thread->start, 0, 0) == 0 &&
        (errno = pthread_create(&thread->thread, NULL, run, thread)) == 0)
        return thread;
    (void)failure_errno(error, "cannot start a thread for the %s engine", kind->name);
    free(thread);
    return NULL;
}

/* The count is never above 1, so this cannot fail. */
static void wake(struct engine_thread *thread)
{
    (void)sem_post(&thread->start);
}

void engine_thread_destroy(struct engine_thread *thread)
{
    if (!thread)
        return;
    thread->is_stopping = true;
    wake(thread);
    pthread_join(thread->thread, NULL);
    (void)sem_destroy(&thread->start);
    free(thread);
}

void engine_thread_run(struct engine_thread *thread)
{
    atomic_store(&thread->is_running, true);
    wake(thread);
}

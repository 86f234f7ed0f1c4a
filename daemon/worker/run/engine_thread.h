/* The thread of one engine lane. It runs a batch, and then waits for the next. */
#ifndef DAEMON_WORKER_RUN_ENGINE_THREAD_H
#define DAEMON_WORKER_RUN_ENGINE_THREAD_H

#include "kernels/engines/engine.h"

#include <pthread.h>
#include <semaphore.h>

struct engine_thread {
    const struct engine_kind *kind;
    struct engine *engine;
    unsigned lane;
    int done_fd; /* an eventfd that is raised after each batch */
    pthread_t thread;
    sem_t start;
    bool is_stopping;
    _Atomic bool is_running; /* While this is set, only the thread may use the batch. */
    uint64_t run_ns;         /* how long the last batch took */
    struct engine_batch batch;
};

/* Returns NULL after a failure. */
struct engine_thread *engine_thread_create(const struct engine_kind *kind, struct engine *engine,
                                           unsigned lane, int done_fd, struct error *error);

/* The thread is idle. This takes NULL. */
void engine_thread_destroy(struct engine_thread *thread);

void engine_thread_run(struct engine_thread *thread);

#endif

/* The thread of one engine lane. It does the lane's work once each time that it is started. */
#ifndef DAEMON_WORKER_RUN_ENGINE_THREAD_H
#define DAEMON_WORKER_RUN_ENGINE_THREAD_H

#include "proto/util/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* It starts as zeros, and is a member of the lane. */
struct engine_thread {
    void (*work)(struct engine_thread *thread); /* NULL until the thread exists */
    int done_fd;
    uint64_t spin_ns;
    pthread_t thread;
    sem_t start;
    bool is_stopping;
    _Atomic bool is_running; /* While this is set, only the thread may use what it works on. */
    uint64_t run_ns;         /* how long the work last took */
};

/* Makes the thread, unless it exists. `done_fd` is an eventfd that is raised after each run. The
 * thread then polls for its next start for `spin_ns`, before it sleeps. */
enum status engine_thread_create(struct engine_thread *thread, void (*work)(struct engine_thread *),
                                 int done_fd, uint64_t spin_ns, struct error *error);

/* The thread is idle, or was never made. */
void engine_thread_destroy(struct engine_thread *thread);

void engine_thread_run(struct engine_thread *thread);

#endif

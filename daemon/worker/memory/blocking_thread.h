/* Threads for tasks that take far too long for the scheduling thread. One moves slabs, and the
 * other pins regions and loads kernels. Each does its tasks one at a time, in the order that they
 * start. */
#ifndef DAEMON_WORKER_MEMORY_BLOCKING_THREAD_H
#define DAEMON_WORKER_MEMORY_BLOCKING_THREAD_H

#include "kernels/backend/backend.h"
#include "proto/util/list.h"

#include <pthread.h>

/* A task is a member of the thing that it is done to. */
struct task {
    struct list link;
    /* The driver would wait for running kernels, holding a lock that stops every launch. So such a
     * task is held until no user's kernel runs, and none starts until the task is done. */
    bool needs_quiet;
    bool is_for_slab;
    /* A long task returns false after each part of it, and then goes behind the others. */
    bool (*run)(struct task *task, struct backend *backend);
};

struct blocking_thread {
    struct backend *backend;
    pthread_t threads[2]; /* These and their tasks are indexed by `is_for_slab`. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting[2];
    struct list finished;
    bool stopping;
    int done_fd; /* readable while there are finished tasks */
    /* Only the scheduling thread uses the rest, which is for tasks that need quiet. */
    struct list held;
    unsigned released; /* and not yet collected */
    bool kernels_turn; /* Kernels go next, so that a run of such tasks cannot starve them. */
};

enum status blocking_thread_start(struct blocking_thread *blocking, struct backend *backend,
                                  struct error *error);
void blocking_thread_stop(struct blocking_thread *blocking);

void blocking_thread_submit(struct blocking_thread *blocking, struct task *task);

static inline bool blocking_thread_allows_kernels(const struct blocking_thread *blocking)
{
    return blocking->released == 0 && (blocking->kernels_turn || list_is_empty(&blocking->held));
}

/* Call this after each chance that users' kernels have had to start. */
void blocking_thread_release_held(struct blocking_thread *blocking, bool kernels_run);

/* Returns a finished task, or NULL. */
struct task *blocking_thread_collect(struct blocking_thread *blocking);

#endif

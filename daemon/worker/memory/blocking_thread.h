/* A thread for the chores that take far too long for the scheduler's: pinning, moving slabs, and
 * loading kernels. */
#ifndef DAEMON_WORKER_MEMORY_BLOCKING_THREAD_H
#define DAEMON_WORKER_MEMORY_BLOCKING_THREAD_H

#include "kernels/backend/backend.h"
#include "proto/util/list.h"

#include <pthread.h>

/* A member of what it is done to. */
struct chore {
    struct list link;
    /* The driver would wait for running kernels, with a lock that stops every launch. So the chore
     * is held until no user's kernel runs, and none starts until it is done. */
    bool needs_quiet;
    void (*run)(struct chore *chore, struct backend *backend);
};

struct helper {
    struct backend *backend;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting;
    struct list finished;
    bool stopping;
    int done_fd; /* readable while there are finished chores */
    /* The scheduling thread's alone. */
    struct list held;
    unsigned let_go;   /* and not yet collected */
    bool kernels_turn; /* so that a run of such chores cannot starve them */
};

enum status helper_start(struct helper *helper, struct backend *backend, struct error *error);
void helper_stop(struct helper *helper);

void helper_submit(struct helper *helper, struct chore *chore);

static inline bool helper_allows_kernels(const struct helper *helper)
{
    return helper->let_go == 0 && (helper->kernels_turn || list_is_empty(&helper->held));
}

/* After each chance that users' kernels have had to start. */
void helper_let_go(struct helper *helper, bool kernels_run);

/* A finished chore, or NULL. */
struct chore *helper_collect(struct helper *helper);

#endif

/* A thread for the chores that take far too long for the scheduler's: pinning, moving slabs, and
 * loading kernels. */
#ifndef DAEMON_WORKER_HELPER_H
#define DAEMON_WORKER_HELPER_H

#include "kernels/backend.h"
#include "proto/list.h"

#include <pthread.h>

/* A member of what it is done to. */
struct chore {
    struct list link;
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
};

enum status helper_start(struct helper *helper, struct backend *backend, struct error *error);
void helper_stop(struct helper *helper);

void helper_submit(struct helper *helper, struct chore *chore);

/* A finished chore, or NULL. */
struct chore *helper_collect(struct helper *helper);

#endif

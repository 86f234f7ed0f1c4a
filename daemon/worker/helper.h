/* A thread for the tasks that take far too long for the scheduler's: pinning, and moving slabs. */
#ifndef DAEMON_WORKER_HELPER_H
#define DAEMON_WORKER_HELPER_H

#include "daemon/worker/region.h"

#include <pthread.h>

struct helper {
    struct backend *backend;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting;
    struct list finished;
    bool stopping;
    int done_fd; /* readable while there are finished regions */
};

enum status helper_start(struct helper *helper, struct backend *backend, struct error *error);
void helper_stop(struct helper *helper);

/* Every task but TASK_DROP is one of the region's users, until it is collected. */
void helper_submit(struct helper *helper, struct region *region, enum task task);

/* A finished region, or NULL. */
struct region *helper_collect(struct helper *helper);

/* Gives up one use. After the last, the region goes to be dropped. */
static inline void region_release(struct helper *helper, struct region *region)
{
    if (--region->users == 0)
        helper_submit(helper, region, TASK_DROP);
}

#endif

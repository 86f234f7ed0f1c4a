/* The threads that are waiting on a connection, and how to wake them. The caller of each function
 * that takes a list holds the connection's lock. wait.h has the waiting itself. */
#ifndef CLIENT_LIB_WAITER_H
#define CLIENT_LIB_WAITER_H

#include "proto/util/list.h"

#include <pthread.h>
#include <stdatomic.h>

/* What a thread is waiting for. */
enum want {
    WANT_OWN_JOBS,
    WANT_RESULT,
    WANT_SUBMITTED_SLOT,
    WANT_BLOCKING_SLOT,
};

/* A waiting thread. The struct lives on that thread's stack. */
struct waiter {
    struct list link;
    enum want want;
    atomic_bool woken;
    bool in_poll;
    pthread_cond_t *signal; /* This is set while the thread sleeps on a condition variable. */
    size_t unfinished;      /* A blocking call counts its jobs in flight here. */
};

struct waiter_list {
    struct list all;
    struct waiter *listener; /* Only this waiter watches the ring and the doorbell. */
    int wake_fd;             /* Another thread raises this eventfd to wake the listener. */
    bool should_spin;        /* The last wait was short, so the next may be short too. */
};

void waiter_init(struct waiter *waiter, enum want want);
void waiters_wake(const struct waiter_list *waiters, struct waiter *waiter);
void waiters_wake_wanting(const struct waiter_list *waiters, enum want want);
void waiters_wake_all(const struct waiter_list *waiters);

#endif

#include "client/lib/waiter.h"

#include "proto/util/shm.h"

void waiter_init(struct waiter *waiter, enum want want)
{
    *waiter = (struct waiter){.want = want};
    list_init(&waiter->link);
}

void waiters_wake(const struct waiter_list *waiters, struct waiter *waiter)
{
    if (atomic_exchange_explicit(&waiter->woken, true, memory_order_relaxed))
        return;
    if (waiter->in_poll)
        event_raise(waiters->wake_fd);
    else if (waiter->signal)
        pthread_cond_signal(waiter->signal);
}

void waiters_wake_wanting(const struct waiter_list *waiters, enum want want)
{
    list_for_each (node, &waiters->all) {
        struct waiter *waiter = container_of(node, struct waiter, link);

        if (waiter->want == want)
            waiters_wake(waiters, waiter);
    }
}

void waiters_wake_all(const struct waiter_list *waiters)
{
    list_for_each (node, &waiters->all)
        waiters_wake(waiters, container_of(node, struct waiter, link));
}

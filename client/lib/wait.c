#include "client/lib/wait.h"

#include "proto/bounds.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <poll.h>

/* A sleeping client costs the worker a system call for each batch, so the listener first spins for
 * this long. If the last wait was longer, it does not spin, because that would not help. */
#define SPIN_NS (250 * NS_PER_US)

/* The flag is only a hint. The waiter checks what it wants again once it has the lock. */
static bool is_woken(const struct waiter *waiter)
{
    return atomic_load_explicit(&waiter->woken, memory_order_relaxed);
}

static void spin(cubatch *gpu, const struct waiter *waiter, uint64_t until_ns)
{
    const uint64_t head = gpu->queue.completed;

    pthread_mutex_unlock(&gpu->lock);
    /* The loop seldom reads the clock, because the worker may be on this core's other hardware
     * thread. */
    for (unsigned turn = 0; ring_queue_tail(&gpu->queue.ring.completed) == head &&
                            !is_woken(waiter) && (turn % 32 || clock_now_ns() < until_ns);
         turn++)
        clock_relax();
    pthread_mutex_lock(&gpu->lock);
}

static void sleep_on_doorbell(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    struct pollfd watched[] = {{.fd = gpu->queue.doorbell, .events = POLLIN},
                               {.fd = gpu->waiters.wake_fd, .events = POLLIN}};
    const struct timespec timeout =
        clock_timespec(deadline_ns - min_u64(clock_now_ns(), deadline_ns));

    waiter->in_poll = true;
    pthread_mutex_unlock(&gpu->lock);
    bool failed =
        ppoll(watched, 2, deadline_ns == NEVER_NS ? NULL : &timeout, NULL) < 0 && errno != EINTR;
    pthread_mutex_lock(&gpu->lock);
    waiter->in_poll = false;

    if (is_woken(waiter))
        event_clear(gpu->waiters.wake_fd);
    if (failed || (watched[0].revents & POLLNVAL) ||
        (watched[0].revents && !doorbell_clear(gpu->queue.doorbell)))
        connection_end(gpu);
}

static void listen_to_ring(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    const uint64_t started_ns = clock_now_ns();
    const uint64_t head = gpu->queue.completed;

    gpu->waiters.listener = waiter;
    if (gpu->waiters.should_spin && gpu->queue.submitted != head)
        spin(gpu, waiter, min_u64(started_ns + SPIN_NS, deadline_ns));
    if (!is_woken(waiter) && ring_queue_tail(&gpu->queue.ring.completed) == head &&
        ring_queue_arm(&gpu->queue.ring.completed, head))
        sleep_on_doorbell(gpu, waiter, deadline_ns);
    connection_drain(gpu);
    connection_update_poll_fd(gpu);
    gpu->waiters.listener = NULL;
    if (gpu->queue.completed != head)
        gpu->waiters.should_spin = clock_now_ns() - started_ns < SPIN_NS;
}

static void sleep_on_condition(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    const struct timespec deadline = clock_timespec(deadline_ns);
    pthread_cond_t signal = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t attributes;

    /* None of these calls can fail with valid arguments. The caller checks its condition again,
     * whatever ends the wait. */
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&signal, &attributes);
    pthread_condattr_destroy(&attributes);
    waiter->signal = &signal;
    if (deadline_ns == NEVER_NS)
        pthread_cond_wait(&signal, &gpu->lock);
    else
        pthread_cond_timedwait(&signal, &gpu->lock, &deadline);
    waiter->signal = NULL;
    pthread_cond_destroy(&signal);
}

void wait_once(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    atomic_store_explicit(&waiter->woken, false, memory_order_relaxed);
    list_append(&gpu->waiters.all, &waiter->link);
    if (gpu->waiters.listener)
        sleep_on_condition(gpu, waiter, deadline_ns);
    else
        listen_to_ring(gpu, waiter, deadline_ns);
    list_remove(&waiter->link);
}

void wait_check(cubatch *gpu)
{
    if (!gpu->waiters.listener && !gpu->ended && !doorbell_clear(gpu->queue.doorbell))
        connection_end(gpu);
    connection_drain(gpu);
}

void wait_leave(cubatch *gpu)
{
    if (!gpu->waiters.listener && !list_is_empty(&gpu->waiters.all))
        waiters_wake(&gpu->waiters, container_of(gpu->waiters.all.next, struct waiter, link));
    if (!poll_fd_is_open(&gpu->poll))
        return;
    /* The program may now sleep in its own poll. So later results must ring the doorbell, and
     * results that have already left the ring must make the descriptor readable. */
    while (!gpu->waiters.listener && !gpu->ended &&
           !ring_queue_arm(&gpu->queue.ring.completed, gpu->queue.completed))
        connection_drain(gpu);
    connection_update_poll_fd(gpu);
}

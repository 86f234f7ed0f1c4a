/* Waiting. Of all waiting threads, one listens to the ring and the doorbell, and hands out what
 * arrives; the rest sleep on conditions of their own. Only the listener reads the doorbell while
 * there is one, so its wake-up cannot be taken from it. */
#include "client/lib/connection.h"

#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* A sleeping client costs the worker a system call for each batch. So the listener first spins
 * for this long, unless the last wait was longer, which says that spinning would be in vain. */
#define SPIN_NS (250 * NS_PER_US)

void waiter_init(struct waiter *waiter, enum want want)
{
    *waiter = (struct waiter){.want = want};
    list_init(&waiter->link);
}

void wait_wake(cubatch *gpu, struct waiter *waiter)
{
    if (atomic_exchange_explicit(&waiter->woken, true, memory_order_relaxed))
        return;
    if (waiter->in_poll)
        event_raise(gpu->nudge_fd);
    else if (waiter->signal)
        pthread_cond_signal(waiter->signal);
}

void wait_wake_all(cubatch *gpu, enum want want)
{
    list_for_each (node, &gpu->waiters) {
        struct waiter *waiter = container_of(node, struct waiter, link);

        if (waiter->want == want)
            wait_wake(gpu, waiter);
    }
}

/* Only a hint: what it stands for is read under the lock. */
static bool is_woken(const struct waiter *waiter)
{
    return atomic_load_explicit(&waiter->woken, memory_order_relaxed);
}

/* Keeps the program's descriptor readable exactly while reap has something to say. */
static void show_results(cubatch *gpu)
{
    bool ready = gpu->poll_fd >= 0 && (gpu->dead || gpu->ready_head != gpu->ready_tail);

    if (ready && !gpu->ready_raised)
        event_raise(gpu->ready_fd);
    else if (!ready && gpu->ready_raised)
        event_clear(gpu->ready_fd);
    gpu->ready_raised = ready;
}

static void spin(cubatch *gpu, const struct waiter *waiter, uint64_t until_ns)
{
    const uint64_t head = gpu->completed;

    pthread_mutex_unlock(&gpu->lock);
    /* The clock is read seldom, because the worker may be on this core's other thread. */
    for (unsigned turn = 0; ring_queue_tail(&gpu->ring.completed) == head && !is_woken(waiter) &&
                            (turn % 32 || clock_now_ns() < until_ns);
         turn++)
        clock_relax();
    pthread_mutex_lock(&gpu->lock);
}

static void sleep_on_doorbell(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    struct pollfd watched[] = {{.fd = gpu->doorbell, .events = POLLIN},
                               {.fd = gpu->nudge_fd, .events = POLLIN}};
    const struct timespec timeout =
        clock_timespec(deadline_ns - min_u64(clock_now_ns(), deadline_ns));

    waiter->in_poll = true;
    pthread_mutex_unlock(&gpu->lock);
    bool failed =
        ppoll(watched, 2, deadline_ns == NEVER_NS ? NULL : &timeout, NULL) < 0 && errno != EINTR;
    pthread_mutex_lock(&gpu->lock);
    waiter->in_poll = false;

    if (is_woken(waiter))
        event_clear(gpu->nudge_fd);
    if (failed || (watched[0].revents & POLLNVAL) ||
        (watched[0].revents && !doorbell_clear(gpu->doorbell)))
        queue_mark_dead(gpu);
}

static void listen_to_ring(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    const uint64_t started_ns = clock_now_ns();
    const uint64_t head = gpu->completed;

    gpu->listener = waiter;
    if (gpu->spin && gpu->submitted != head)
        spin(gpu, waiter, min_u64(started_ns + SPIN_NS, deadline_ns));
    if (!is_woken(waiter) && ring_queue_tail(&gpu->ring.completed) == head &&
        ring_queue_arm(&gpu->ring.completed, head))
        sleep_on_doorbell(gpu, waiter, deadline_ns);
    queue_drain(gpu);
    show_results(gpu);
    gpu->listener = NULL;
    if (gpu->completed != head)
        gpu->spin = clock_now_ns() - started_ns < SPIN_NS;
}

static void sleep_on_condition(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns)
{
    const struct timespec deadline = clock_timespec(deadline_ns);
    pthread_cond_t signal = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t attributes;

    /* None of these can fail with valid arguments, and the caller looks again however it wakes. */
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
    list_append(&gpu->waiters, &waiter->link);
    if (gpu->listener)
        sleep_on_condition(gpu, waiter, deadline_ns);
    else
        listen_to_ring(gpu, waiter, deadline_ns);
    list_remove(&waiter->link);
}

void wait_check(cubatch *gpu)
{
    if (!gpu->listener && !gpu->dead && !doorbell_clear(gpu->doorbell))
        queue_mark_dead(gpu);
    queue_drain(gpu);
}

void wait_leave(cubatch *gpu)
{
    if (!gpu->listener && !list_is_empty(&gpu->waiters))
        wait_wake(gpu, container_of(gpu->waiters.next, struct waiter, link));
    if (gpu->poll_fd < 0)
        return;
    /* The program may now sleep in its own poll: later results must ring the doorbell, and those
     * already taken from the ring must show. */
    while (!gpu->listener && !gpu->dead && !ring_queue_arm(&gpu->ring.completed, gpu->completed))
        queue_drain(gpu);
    show_results(gpu);
}

static enum status make_poll_fd(cubatch *gpu, struct error *error)
{
    struct epoll_event event = {.events = EPOLLIN};

    if ((gpu->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        (gpu->poll_fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        epoll_ctl(gpu->poll_fd, EPOLL_CTL_ADD, gpu->ready_fd, &event) == 0 &&
        epoll_ctl(gpu->poll_fd, EPOLL_CTL_ADD, gpu->doorbell, &event) == 0)
        return STATUS_OK;
    fd_close(&gpu->poll_fd);
    fd_close(&gpu->ready_fd);
    return failure_errno(error, "cannot make a descriptor to poll");
}

int cubatch_poll_fd(cubatch *gpu, int *fd)
{
    struct error *error = last_error();

    if (connection_check(gpu, fd, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    enum status status = gpu->poll_fd < 0 ? make_poll_fd(gpu, error) : STATUS_OK;
    wait_leave(gpu);
    *fd = gpu->poll_fd;
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

#include "daemon/worker/worker.h"

#include "daemon/log.h"
#include "daemon/worker/intake/client.h"
#include "daemon/worker/intake/control.h"
#include "daemon/worker/schedule/expiry.h"
#include "daemon/worker/schedule/time_limits.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

/* While there is work, descriptors are looked at this often and never for a single job. */
#define EVENT_INTERVAL_NS (50 * NS_PER_US)
#define NAP_MIN_NS (20 * NS_PER_US)
#define NAP_MAX_NS NS_PER_MS
/* Nothing announces that another process has freed memory, or that a client is not coming back. */
#define WAITING_POLL_NS (2 * NS_PER_MS)
#define TIMER_SLACK_NS (5 * NS_PER_US)
#define TRIM_AFTER_NS (2 * NS_PER_S)
#define EVENTS_MAX 64

/* An event's pointer is the worker for the channel, the helper, the backend, or a client. */
static enum status watch(struct worker *worker, int fd, void *owner, struct error *error)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = owner};

    if (fd >= 0 && epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
        return failure_errno(error, "cannot watch a descriptor");
    return STATUS_OK;
}

static enum status handle_events(struct worker *worker, bool *any, struct error *error)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(worker->epoll_fd, events, EVENTS_MAX, 0);

    if (count < 0 && errno != EINTR)
        return failure_errno(error, "cannot read events");
    /* No client is freed before the end of the turn, so every pointer here stays good. */
    for (int i = 0; i < count; i++) {
        void *owner = events[i].data.ptr;

        if (owner == worker)
            control_read(worker);
        else if (owner == &worker->blocking)
            control_collect_tasks(worker);
        else if (owner == worker->backend)
            event_clear(worker->backend->done_fd);
        else
            client_answer_doorbell(owner);
    }
    *any |= count > 0;
    return STATUS_OK;
}

static uint64_t choose_sleep(struct worker *worker, uint64_t idle_ns)
{
    struct scheduler *scheduler = &worker->scheduler;
    uint64_t waiting_ns = NEVER_NS;

    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        if (!queue_is_empty(&scheduler->queues[lane_class]))
            waiting_ns = WAITING_POLL_NS;
    /* Waking late costs a long batch an eighth of its time at most. */
    if (scheduler_is_busy(scheduler) && worker->backend->done_fd < 0)
        return min_u64(max_u64(idle_ns / 8, NAP_MIN_NS), NAP_MAX_NS);
    if (scheduler_is_busy(scheduler) || waiting_ns != NEVER_NS)
        return waiting_ns;
    if (idle_ns >= TRIM_AFTER_NS)
        memory_trim(&scheduler->memory);
    return scheduler->memory.arena_bytes ? TRIM_AFTER_NS - min_u64(idle_ns, TRIM_AFTER_NS)
                                         : NEVER_NS;
}

static enum status sleep_until_needed(struct worker *worker, uint64_t idle_ns, struct error *error)
{
    struct pollfd events = {.fd = worker->epoll_fd, .events = POLLIN};

    list_for_each (node, &worker->awake)
        if (!client_doze(container_of(node, struct client, awake)))
            return STATUS_OK;

    const uint64_t due_ns = min_u64(worker->sweep_ns, time_limits_next_ns(&worker->scheduler));
    const uint64_t sleep_ns =
        min_u64(choose_sleep(worker, idle_ns),
                due_ns == NEVER_NS ? NEVER_NS : due_ns - min_u64(due_ns, worker->now_ns));
    struct timespec timeout = clock_timespec(sleep_ns);
    if (ppoll(&events, 1, sleep_ns == NEVER_NS ? NULL : &timeout, NULL) < 0 && errno != EINTR)
        return failure_errno(error, "cannot wait for events");
    return STATUS_OK;
}

static void publish_completions(struct worker *worker)
{
    list_for_each (node, &worker->unpublished)
        client_publish(container_of(node, struct client, unpublished));
}

/* After a failure the device may not answer, so nothing is given back piece by piece. */
static _Noreturn void give_up(struct worker *worker, const struct error *error)
{
    struct inflight_table *inflight = worker->scheduler.inflight;

    publish_completions(worker);
    if (error->status == STATUS_DEVICE || error->status == STATUS_TIMEOUT) {
        memcpy(inflight->cause, error->message, sizeof inflight->cause);
        atomic_store(&inflight->fault, error->status);
    } else {
        log_line("the worker cannot go on: %s", error->message);
    }
    _exit(EXIT_FAILURE);
}

void worker_check_device(struct worker *worker)
{
    struct error error;
    bool done = false;

    /* A light lane may answer without asking the device. */
    if (worker->backend->calls->poll(worker->backend, worker->backend->light_lanes, &done, &error))
        give_up(worker, &error);
}

static enum status move_jobs(struct worker *worker, bool *progress, struct error *error)
{
    enum status status = scheduler_collect(&worker->scheduler, worker->now_ns, progress, error);

    if (status)
        return status;
    if (worker->now_ns >= worker->sweep_ns)
        expiry_sweep(worker);
    publish_completions(worker);
    list_for_each (node, &worker->awake)
        *progress |= client_take(container_of(node, struct client, awake));
    list_for_each (node, &worker->removing)
        control_finish_removal(container_of(node, struct client, removing));
    *progress |= scheduler_dispatch(&worker->scheduler, worker->now_ns);
    blocking_thread_release_held(&worker->blocking, worker->scheduler.busy[LANE_USER]);
    publish_completions(worker);
    list_for_each (node, &worker->detaching)
        control_finish_detach(container_of(node, struct client, detaching));
    memory_refresh(&worker->scheduler.memory, worker->now_ns, false);
    return STATUS_OK;
}

static enum status serve(struct worker *worker, struct error *error)
{
    uint64_t progress_ns = clock_now_ns();
    uint64_t events_due_ns = 0;
    enum status status = STATUS_OK;

    while (!status &&
           !(worker->stopping && worker->clients.count == 0 && worker->programs.count == 0)) {
        bool progress = false;

        worker->now_ns = clock_now_ns();
        if (worker->now_ns >= events_due_ns) {
            status = handle_events(worker, &progress, error);
            events_due_ns = worker->now_ns + EVENT_INTERVAL_NS;
        }
        if (!status)
            status = move_jobs(worker, &progress, error);
        if (progress) {
            progress_ns = worker->now_ns;
        } else if (!status && worker->now_ns - progress_ns >= worker->backend->spin_ns) {
            status = sleep_until_needed(worker, worker->now_ns - progress_ns, error);
            events_due_ns = 0;
        }
    }
    return status;
}

static enum status prepare_process(struct error *error)
{
#ifdef M_MMAP_THRESHOLD
    /* Left to itself, the C library raises this, and then keeps what departed clients had. */
    (void)mallopt(M_MMAP_THRESHOLD, 128 * KIB);
#endif
    /* The terminal signals the whole group; when to stop is the supervisor's decision. */
    if (signal(SIGINT, SIG_IGN) == SIG_ERR || signal(SIGHUP, SIG_IGN) == SIG_ERR ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        prctl(PR_SET_NAME, "cubatchd-spare") < 0 || prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS) < 0)
        return failure_errno(error, "cannot set up the worker process");
    return STATUS_OK;
}

/* A spare waits here, for as long as the daemon has no need of it. */
static enum status await_start(struct worker *worker, struct message *message, struct error *error)
{
    struct wire_fds fds = {0};
    void *counters = NULL;
    void *inflight = NULL;

    while (channel_receive(CHANNEL_FD, message, &fds, 0) > 0 && message->type == MESSAGE_WARM_UP)
        backend_warm_up(message->settings.backend);
    if (message->type != MESSAGE_START)
        return failure(error, STATUS_BAD_REQUEST, WORKER_ARGUMENT " is for cubatchd's own use");
    if (fds.count != START_FDS)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    if (shm_map(fds.fds[START_COUNTERS], sizeof(struct counters), &counters, error) ||
        shm_map(fds.fds[START_INFLIGHT], sizeof(struct inflight_table), &inflight, error))
        return error_status(error);
    if (dup3(fds.fds[START_SLAB_MOVES], SLAB_MOVES_FD, O_CLOEXEC) < 0 ||
        prctl(PR_SET_NAME, "cubatchd-worker") < 0)
        return failure_errno(error, "cannot set up the worker process");
    worker->counters = counters;
    worker->scheduler.inflight = inflight;
    worker->scheduler.time_limit_ns = message->settings.time_limit_ns;
    worker->scheduler.shares_are_strict = message->settings.shares_are_strict;
    worker->scheduler.watch_fd = fds.fds[START_WATCH];
    fds.fds[START_WATCH] = -1;
    wire_fds_close(&fds);
    return STATUS_OK;
}

static enum status start(struct worker *worker, struct error *error)
{
    struct message message;

    if (prepare_process(error) || await_start(worker, &message, error))
        return error_status(error);
    worker->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (worker->epoll_fd < 0)
        return failure_errno(error, "cannot make an epoll descriptor");
    if (backend_open(message.settings.backend, message.settings.device, "", &worker->backend,
                     error) ||
        scheduler_start(&worker->scheduler, worker->backend, worker->counters, &worker->blocking,
                        &message.settings.limits, error) ||
        blocking_thread_start(&worker->blocking, worker->backend, error) ||
        watch(worker, CHANNEL_FD, worker, error) ||
        watch(worker, worker->blocking.done_fd, &worker->blocking, error) ||
        watch(worker, worker->backend->done_fd, worker->backend, error))
        return error_status(error);
    return STATUS_OK;
}

int worker_main(void)
{
    static struct worker worker;
    struct message ready = {.type = MESSAGE_READY};
    struct error error;

    list_init(&worker.awake);
    list_init(&worker.unpublished);
    list_init(&worker.detaching);
    list_init(&worker.removing);
    list_init(&worker.expiring);
    list_init(&worker.programs.usable);
    worker.programs.blocking = &worker.blocking;
    worker.sweep_ns = NEVER_NS;
    ready.status = start(&worker, &error);
    if (ready.status || !worker.backend)
        message_set_text(&ready, error.message);
    else
        ready.device = worker.backend->info;
    if (channel_send(CHANNEL_FD, &ready, NULL, 0) < 0 && ready.status)
        log_line("%s", error.message);

    if (ready.status || !worker.backend)
        _exit(EXIT_FAILURE);
    if (serve(&worker, &error))
        give_up(&worker, &error);
    blocking_thread_stop(&worker.blocking);
    scheduler_stop(&worker.scheduler);
    worker.backend->calls->close(worker.backend);
    handle_table_clear(&worker.clients);
    return EXIT_SUCCESS;
}

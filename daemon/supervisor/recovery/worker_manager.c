#include "daemon/supervisor/recovery/worker_manager.h"

#include "daemon/log.h"
#include "daemon/supervisor/recovery/takeover.h"
#include "daemon/supervisor/recovery/triage.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STOP_GRACE_MS 5000
/* The first wait after a failed start, which doubles up to the last. */
#define RETRY_MS_FIRST 100U
#define RETRY_MS_MAX 10000U
#define KILLED_RETRY_MS 5U
/* An outage begins after this many failed starts, or this long without a worker. */
#define OUTAGE_STARTS 3U
#define OUTAGE_AFTER_MS 15000
#define OUTAGE_TICK_MS 20
#define START_NS_MAX (60 * NS_PER_S)
/* A worker that fails by itself this soon, with no job to blame, has failed to start. */
#define SETTLED_NS (5 * NS_PER_S)
/* Starting the driver takes a lock that the new worker needs to pin its regions. */
#define SPARE_AFTER_MS 200
#define SPARE_RETRY_MS 2000

static void set_timer(struct worker_manager *manager, uv_timer_t *timer, uv_timer_cb due,
                      uint64_t ms)
{
    if (uv_timer_start(timer, due, ms, 0) < 0)
        supervisor_stop(manager->supervisor, "cannot start a timer");
}

static void on_spare_due(uv_timer_t *timer);
static void on_worker_ended(struct worker_manager *manager, int code, int signal_number);

static void on_ended(struct child *child, int code, int signal_number)
{
    struct worker_manager *manager = child->owner;

    if (child == manager->worker) {
        on_worker_ended(manager, code, signal_number);
    } else if (child == manager->spare) {
        manager->spare = NULL;
        fd_close(&manager->spare_channel);
        if (!manager->supervisor->stopping)
            set_timer(manager, &manager->spare_timer, on_spare_due, SPARE_RETRY_MS);
    }
}

static enum status start_spare(struct worker_manager *manager, struct error *error)
{
    const struct message warm_up = {.type = MESSAGE_WARM_UP,
                                    .settings.backend = manager->device.backend};
    int ends[2];

    if (manager->spare)
        return STATUS_OK;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return failure_errno(error, "cannot make a worker's channel");

    /* The second descriptor only keeps the ledger's number free. */
    enum status status =
        channel_send(ends[0], &warm_up, NULL, MSG_DONTWAIT) < 0
            ? failure_errno(error, "cannot write to a worker's channel")
            : child_start(&manager->supervisor->loop, WORKER_ARGUMENT, NULL,
                          (int[]){ends[1], ends[1]}, on_ended, manager, &manager->spare, error);
    fd_close(&ends[1]);
    if (status)
        fd_close(&ends[0]);
    manager->spare_channel = ends[0];
    return status;
}

static void on_spare_due(uv_timer_t *timer)
{
    struct worker_manager *manager = container_of(timer, struct worker_manager, spare_timer);
    struct error error;

    if (manager->was_ready && start_spare(manager, &error))
        set_timer(manager, timer, on_spare_due, SPARE_RETRY_MS);
}

static enum status start_worker(struct worker_manager *manager, struct error *error)
{
    struct supervisor *supervisor = manager->supervisor;
    const struct settings *settings = &supervisor->settings;
    /* The choice of backend is made once: a replacement never moves to the CPU. */
    const struct message start = {
        .type = MESSAGE_START,
        .settings = {.backend = manager->device.backend,
                     .device = (unsigned)settings->device,
                     .limits = {.device_bytes = settings->device_memory.bytes,
                                .device_share = settings->device_memory.share,
                                .user_device_bytes = settings->user_device_memory.bytes,
                                .user_device_share = settings->user_device_memory.share,
                                .wait_ns = settings->memory_wait_ms * NS_PER_MS},
                     .time_limit_ns = settings->time_limit_ms * NS_PER_MS,
                     .shares_are_strict = settings->shares_are_strict}};
    const struct wire_fds fds = {.fds = {[START_COUNTERS] = manager->counters_fd,
                                         [START_INFLIGHT] = manager->watchdog.inflight_fd,
                                         [START_WATCH] = manager->watchdog.event_fd},
                                 .count = START_FDS};

    if (start_spare(manager, error))
        return error_status(error);
    struct child *child = manager->spare;
    const int channel = manager->spare_channel;

    manager->spare = NULL;
    manager->spare_channel = -1;
    if (worker_link_begin(&supervisor->link, &supervisor->loop, channel, &start, fds, error)) {
        child_kill(child);
        return error_status(error);
    }
    manager->worker = child;
    manager->started_ns = clock_now_ns();
    manager->being_killed = false;
    manager->start_failure[0] = '\0';
    return STATUS_OK;
}

void worker_manager_kill(struct worker_manager *manager, const char *cause)
{
    if (!manager->worker || manager->being_killed)
        return;
    log_line("ending the worker: %s", cause);
    manager->being_killed = true;
    child_kill(manager->worker);
}

enum status worker_manager_check_ready(const struct worker_manager *manager, struct error *error)
{
    if (manager->in_outage)
        return failure(error, STATUS_UNAVAILABLE, "no worker can start: %s", manager->last_end);
    if (manager->was_ready && !manager->being_killed && !manager->supervisor->link.ended &&
        !atomic_load(&manager->watchdog.inflight->fault))
        return STATUS_OK;
    return failure(error, STATUS_UNAVAILABLE, "the worker is being replaced");
}

static void on_outage_tick(uv_timer_t *timer)
{
    struct worker_manager *manager = container_of(timer, struct worker_manager, outage_timer);
    struct error error;

    if (!manager->in_outage)
        log_error("there is no worker, so jobs fail until there is");
    manager->in_outage = true;
    if (clock_now_ns() - manager->started_ns > START_NS_MAX)
        worker_manager_kill(manager, "it has taken a minute to start");
    set_timer(manager, timer, on_outage_tick, OUTAGE_TICK_MS);
    (void)worker_manager_check_ready(manager, &error);
    takeover_refuse_all(manager->supervisor, &error);
}

static void on_start_due(uv_timer_t *timer);

static void start_another(struct worker_manager *manager, uint64_t least_ms)
{
    const uint64_t wait_ms =
        manager->failed_starts
            ? min_u64((uint64_t)RETRY_MS_FIRST << min_u64(manager->failed_starts - 1, 16),
                      RETRY_MS_MAX)
            : least_ms;

    if (manager->failed_starts)
        log_line("%s; starting another in %" PRIu64 " ms", manager->last_end, wait_ms);
    else
        log_line("%s; starting another", manager->last_end);
    set_timer(manager, &manager->start_timer, on_start_due, wait_ms);
    if (manager->failed_starts >= OUTAGE_STARTS && !manager->in_outage)
        set_timer(manager, &manager->outage_timer, on_outage_tick, 0);
}

static void on_start_due(uv_timer_t *timer)
{
    struct worker_manager *manager = container_of(timer, struct worker_manager, start_timer);
    struct error error;

    manager->restarts++;
    if (start_worker(manager, &error)) {
        memcpy(manager->last_end, error.message, sizeof manager->last_end);
        manager->failed_starts++;
        start_another(manager, 0);
    }
}

void worker_manager_on_ready(struct worker_manager *manager, const struct message *ready)
{
    if (ready->status) {
        (void)snprintf(manager->start_failure, sizeof manager->start_failure, "%.255s",
                       ready->text);
        return;
    }
    manager->device = ready->device;
    if (manager->in_outage)
        log_info("a worker has started, and jobs run again");
    manager->was_ready = true;
    manager->in_outage = false;
    uv_timer_stop(&manager->outage_timer);
    if (manager->supervisor->stopping)
        return;
    if (manager->has_served) {
        set_timer(manager, &manager->spare_timer, on_spare_due, SPARE_AFTER_MS);
    } else {
        manager->has_served = true;
        on_spare_due(&manager->spare_timer);
        supervisor_begin_serving(manager->supervisor);
    }
}

static struct death read_death(const struct worker_manager *manager, int code, int signal_number)
{
    const struct inflight_table *inflight = manager->watchdog.inflight;
    const int fault = atomic_load(&inflight->fault);
    struct death death = {.kind = DEATH_CRASH, .inflight = inflight};

    child_describe_end(death.cause, code, signal_number);
    if (fault) {
        death.kind = fault == STATUS_TIMEOUT ? DEATH_OVERDUE : DEATH_FAULT;
        (void)snprintf(death.cause, sizeof death.cause, "%.255s", inflight->cause);
    } else if (manager->watchdog.has_fired) {
        death.kind = DEATH_STALLED;
        (void)snprintf(death.cause, sizeof death.cause, "ran past the time limit");
    } else if (signal_number == SIGKILL || signal_number == SIGTERM) {
        death.kind = DEATH_KILLED;
    }
    return death;
}

static void on_worker_ended(struct worker_manager *manager, int code, int signal_number)
{
    struct supervisor *supervisor = manager->supervisor;
    const int pid = child_pid(manager->worker);
    const struct death death = read_death(manager, code, signal_number);

    manager->worker = NULL;
    worker_link_end(&supervisor->link);
    (void)snprintf(manager->last_end, sizeof manager->last_end, "the worker, process %d, %s%.200s",
                   pid, death.kind == DEATH_FAULT ? "lost the device: " : "", death.cause);
    if (manager->start_failure[0])
        memcpy(manager->last_end, manager->start_failure, sizeof manager->last_end);
    if (supervisor->stopping) {
        uv_timer_stop(&manager->start_timer);
        if (code) {
            log_line("%s", manager->last_end);
            supervisor->exit_code = EXIT_FAILURE;
        }
        return;
    }
    if (!manager->has_served) {
        supervisor_stop(supervisor, manager->last_end);
        return;
    }

    const bool was_ready = manager->was_ready;
    const bool explained =
        (was_ready && triage_death(supervisor, &death)) ||
        (death.kind == DEATH_KILLED && !manager->being_killed && !manager->in_outage);
    const bool settled = was_ready && clock_now_ns() - manager->started_ns > SETTLED_NS;

    if (was_ready)
        set_timer(manager, &manager->outage_timer, on_outage_tick, OUTAGE_AFTER_MS);
    manager->failed_starts = explained || settled ? 0 : manager->failed_starts + 1;
    manager->was_ready = false;
    watchdog_reset(&manager->watchdog);
    counters_reset_levels(manager->counters);
    start_another(manager, was_ready ? 0 : KILLED_RETRY_MS);
}

enum status worker_manager_start(struct worker_manager *manager, struct supervisor *supervisor,
                                 struct error *error)
{
    uv_timer_t *timers[] = {&manager->start_timer, &manager->spare_timer, &manager->outage_timer};
    void *counters = NULL;

    for (size_t i = 0; i < sizeof timers / sizeof timers[0]; i++)
        if (status_from_uv(uv_timer_init(&supervisor->loop, timers[i]), "make a timer", error))
            return error_status(error);
    manager->supervisor = supervisor;
    manager->spare_channel = manager->counters_fd = -1;
    manager->device.backend = supervisor->settings.backend;
    if (watchdog_start(&manager->watchdog, &supervisor->loop, error) ||
        shm_create("cubatch-counters", sizeof(struct counters), &manager->counters_fd, error) ||
        shm_map(manager->counters_fd, sizeof(struct counters), &counters, error))
        return error_status(error);
    manager->counters = counters;
    return start_worker(manager, error);
}

static void on_stop_overdue(uv_timer_t *timer)
{
    worker_manager_kill(container_of(timer, struct worker_manager, start_timer),
                        "it has not stopped by itself");
}

void worker_manager_stop(struct worker_manager *manager)
{
    if (!manager->supervisor)
        return;
    uv_timer_stop(&manager->start_timer);
    uv_timer_stop(&manager->spare_timer);
    uv_timer_stop(&manager->outage_timer);
    child_kill(manager->spare);
    if (manager->worker &&
        (shutdown(manager->supervisor->link.channel, SHUT_WR) < 0 ||
         uv_timer_start(&manager->start_timer, on_stop_overdue, STOP_GRACE_MS, 0) < 0))
        worker_manager_kill(manager, "cannot ask it to stop");
}

void worker_manager_destroy(struct worker_manager *manager)
{
    if (!manager->supervisor)
        return;
    watchdog_destroy(&manager->watchdog);
    shm_unmap(manager->counters, sizeof *manager->counters);
    fd_close(&manager->counters_fd);
}

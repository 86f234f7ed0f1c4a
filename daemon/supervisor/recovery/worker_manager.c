#include "daemon/supervisor/recovery/worker_manager.h"

#include "daemon/log.h"
#include "daemon/supervisor/recovery/takeover.h"
#include "daemon/supervisor/recovery/triage.h"
#include "daemon/worker/worker.h"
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

static void set_timer(struct keeper *keeper, uv_timer_t *timer, uv_timer_cb due, uint64_t ms)
{
    if (uv_timer_start(timer, due, ms, 0) < 0)
        supervisor_stop(keeper->supervisor, "cannot start a timer");
}

static void on_spare_due(uv_timer_t *timer);
static void on_worker_ended(struct keeper *keeper, int code, int signal_number);

static void on_ended(struct child *child, int code, int signal_number)
{
    struct keeper *keeper = child->owner;

    if (child == keeper->worker) {
        on_worker_ended(keeper, code, signal_number);
    } else if (child == keeper->spare) {
        keeper->spare = NULL;
        fd_close(&keeper->spare_channel);
        if (!keeper->supervisor->stopping)
            set_timer(keeper, &keeper->spare_timer, on_spare_due, SPARE_RETRY_MS);
    }
}

static enum status start_spare(struct keeper *keeper, struct error *error)
{
    const struct message warm_up = {.type = MESSAGE_WARM_UP, .backend = keeper->device.backend};
    int ends[2];

    if (keeper->spare)
        return STATUS_OK;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return failure_errno(error, "cannot make a worker's channel");

    /* The second descriptor only keeps the ledger's number free. */
    enum status status =
        channel_send(ends[0], &warm_up, NULL, MSG_DONTWAIT) < 0
            ? failure_errno(error, "cannot write to a worker's channel")
            : child_start(&keeper->supervisor->loop, WORKER_ARGUMENT, NULL,
                          (int[]){ends[1], ends[1]}, on_ended, keeper, &keeper->spare, error);
    fd_close(&ends[1]);
    if (status)
        fd_close(&ends[0]);
    keeper->spare_channel = ends[0];
    return status;
}

static void on_spare_due(uv_timer_t *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, spare_timer);
    struct error error;

    if (keeper->was_ready && start_spare(keeper, &error))
        set_timer(keeper, timer, on_spare_due, SPARE_RETRY_MS);
}

static enum status start_worker(struct keeper *keeper, struct error *error)
{
    struct supervisor *supervisor = keeper->supervisor;
    const struct settings *settings = &supervisor->settings;
    /* The choice of backend is made once: a replacement never moves to the CPU. */
    const struct message start = {
        .type = MESSAGE_START,
        .backend = keeper->device.backend,
        .device = (unsigned)settings->device,
        .limits = {.device_bytes = settings->device_memory.bytes,
                   .device_share = settings->device_memory.share,
                   .user_device_bytes = settings->user_device_memory.bytes,
                   .user_device_share = settings->user_device_memory.share,
                   .wait_ns = settings->memory_wait_ms * NS_PER_MS},
        .time_limit_ns = settings->time_limit_ms * NS_PER_MS,
        .shares_are_strict = settings->shares_are_strict};
    const struct wire_fds fds = {.fds = {[START_COUNTERS] = keeper->counters_fd,
                                         [START_DOCKET] = keeper->watchdog.docket_fd,
                                         [START_WATCH] = keeper->watchdog.event_fd},
                                 .count = START_FDS};

    if (start_spare(keeper, error))
        return error_status(error);
    struct child *child = keeper->spare;
    const int channel = keeper->spare_channel;

    keeper->spare = NULL;
    keeper->spare_channel = -1;
    if (worker_link_begin(&supervisor->link, &supervisor->loop, channel, &start, fds, error)) {
        child_kill(child);
        return error_status(error);
    }
    keeper->worker = child;
    keeper->started_ns = clock_now_ns();
    keeper->condemned = false;
    keeper->start_failure[0] = '\0';
    return STATUS_OK;
}

void keeper_kill(struct keeper *keeper, const char *cause)
{
    if (!keeper->worker || keeper->condemned)
        return;
    log_line("ending the worker: %s", cause);
    keeper->condemned = true;
    child_kill(keeper->worker);
}

enum status keeper_check_ready(const struct keeper *keeper, struct error *error)
{
    if (keeper->in_outage)
        return failure(error, STATUS_UNAVAILABLE, "no worker can start: %s", keeper->last_end);
    if (keeper->was_ready && !keeper->condemned && !keeper->supervisor->link.ended &&
        !atomic_load(&keeper->watchdog.docket->fault))
        return STATUS_OK;
    return failure(error, STATUS_UNAVAILABLE, "the worker is being replaced");
}

static void on_outage_tick(uv_timer_t *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, outage_timer);
    struct error error;

    if (!keeper->in_outage)
        log_error("there is no worker, so jobs fail until there is");
    keeper->in_outage = true;
    if (clock_now_ns() - keeper->started_ns > START_NS_MAX)
        keeper_kill(keeper, "it has taken a minute to start");
    set_timer(keeper, timer, on_outage_tick, OUTAGE_TICK_MS);
    (void)keeper_check_ready(keeper, &error);
    stand_in_refuse_all(keeper->supervisor, &error);
}

static void on_start_due(uv_timer_t *timer);

static void start_another(struct keeper *keeper, uint64_t least_ms)
{
    const uint64_t wait_ms =
        keeper->failed_starts
            ? min_u64((uint64_t)RETRY_MS_FIRST << min_u64(keeper->failed_starts - 1, 16),
                      RETRY_MS_MAX)
            : least_ms;

    if (keeper->failed_starts)
        log_line("%s; starting another in %" PRIu64 " ms", keeper->last_end, wait_ms);
    else
        log_line("%s; starting another", keeper->last_end);
    set_timer(keeper, &keeper->start_timer, on_start_due, wait_ms);
    if (keeper->failed_starts >= OUTAGE_STARTS && !keeper->in_outage)
        set_timer(keeper, &keeper->outage_timer, on_outage_tick, 0);
}

static void on_start_due(uv_timer_t *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, start_timer);
    struct error error;

    keeper->restarts++;
    if (start_worker(keeper, &error)) {
        memcpy(keeper->last_end, error.message, sizeof keeper->last_end);
        keeper->failed_starts++;
        start_another(keeper, 0);
    }
}

void keeper_on_ready(struct keeper *keeper, const struct message *ready)
{
    struct device *device = &keeper->device;

    if (ready->status) {
        (void)snprintf(keeper->start_failure, sizeof keeper->start_failure, "%.255s", ready->text);
        return;
    }
    *device = (struct device){ready->backend, "", ready->architecture, ready->driver_version,
                              ready->runtime_version};
    (void)snprintf(device->name, sizeof device->name, "%.127s", ready->text);
    if (keeper->in_outage)
        log_info("a worker has started, and jobs run again");
    keeper->was_ready = true;
    keeper->in_outage = false;
    uv_timer_stop(&keeper->outage_timer);
    if (keeper->supervisor->stopping)
        return;
    if (keeper->has_served) {
        set_timer(keeper, &keeper->spare_timer, on_spare_due, SPARE_AFTER_MS);
    } else {
        keeper->has_served = true;
        on_spare_due(&keeper->spare_timer);
        supervisor_begin_serving(keeper->supervisor);
    }
}

static struct death read_death(const struct keeper *keeper, int code, int signal_number)
{
    const struct docket *docket = keeper->watchdog.docket;
    const int fault = atomic_load(&docket->fault);
    struct death death = {.kind = DEATH_CRASH, .docket = docket};

    child_describe_end(death.cause, code, signal_number);
    if (fault) {
        death.kind = fault == STATUS_TIMEOUT ? DEATH_OVERDUE : DEATH_FAULT;
        (void)snprintf(death.cause, sizeof death.cause, "%.255s", docket->cause);
    } else if (keeper->watchdog.has_fired) {
        death.kind = DEATH_STALLED;
        (void)snprintf(death.cause, sizeof death.cause, "ran past the time limit");
    } else if (signal_number == SIGKILL || signal_number == SIGTERM) {
        death.kind = DEATH_KILLED;
    }
    return death;
}

static void on_worker_ended(struct keeper *keeper, int code, int signal_number)
{
    struct supervisor *supervisor = keeper->supervisor;
    const int pid = child_pid(keeper->worker);
    const struct death death = read_death(keeper, code, signal_number);

    keeper->worker = NULL;
    worker_link_end(&supervisor->link);
    (void)snprintf(keeper->last_end, sizeof keeper->last_end, "the worker, process %d, %s%.200s",
                   pid, death.kind == DEATH_FAULT ? "lost the device: " : "", death.cause);
    if (keeper->start_failure[0])
        memcpy(keeper->last_end, keeper->start_failure, sizeof keeper->last_end);
    if (supervisor->stopping) {
        uv_timer_stop(&keeper->start_timer);
        if (code) {
            log_line("%s", keeper->last_end);
            supervisor->exit_code = EXIT_FAILURE;
        }
        return;
    }
    if (!keeper->has_served) {
        supervisor_stop(supervisor, keeper->last_end);
        return;
    }

    const bool was_ready = keeper->was_ready;
    const bool explained = (was_ready && inquest_hold(supervisor, &death)) ||
                           (death.kind == DEATH_KILLED && !keeper->condemned && !keeper->in_outage);
    const bool settled = was_ready && clock_now_ns() - keeper->started_ns > SETTLED_NS;

    if (was_ready)
        set_timer(keeper, &keeper->outage_timer, on_outage_tick, OUTAGE_AFTER_MS);
    keeper->failed_starts = explained || settled ? 0 : keeper->failed_starts + 1;
    keeper->was_ready = false;
    watchdog_reset(&keeper->watchdog);
    counters_reset_levels(keeper->counters);
    start_another(keeper, was_ready ? 0 : KILLED_RETRY_MS);
}

enum status keeper_start(struct keeper *keeper, struct supervisor *supervisor, struct error *error)
{
    uv_timer_t *timers[] = {&keeper->start_timer, &keeper->spare_timer, &keeper->outage_timer};
    void *counters = NULL;

    for (size_t i = 0; i < sizeof timers / sizeof timers[0]; i++)
        if (status_from_uv(uv_timer_init(&supervisor->loop, timers[i]), "make a timer", error))
            return error_status(error);
    keeper->supervisor = supervisor;
    keeper->spare_channel = keeper->counters_fd = -1;
    keeper->device.backend = supervisor->settings.backend;
    if (watchdog_start(&keeper->watchdog, &supervisor->loop, error) ||
        shm_create("cubatch-counters", sizeof(struct counters), &keeper->counters_fd, error) ||
        shm_map(keeper->counters_fd, sizeof(struct counters), &counters, error))
        return error_status(error);
    keeper->counters = counters;
    return start_worker(keeper, error);
}

static void on_stop_overdue(uv_timer_t *timer)
{
    keeper_kill(container_of(timer, struct keeper, start_timer), "it has not stopped by itself");
}

void keeper_stop(struct keeper *keeper)
{
    if (!keeper->supervisor)
        return;
    uv_timer_stop(&keeper->start_timer);
    uv_timer_stop(&keeper->spare_timer);
    uv_timer_stop(&keeper->outage_timer);
    child_kill(keeper->spare);
    if (keeper->worker &&
        (shutdown(keeper->supervisor->link.channel, SHUT_WR) < 0 ||
         uv_timer_start(&keeper->start_timer, on_stop_overdue, STOP_GRACE_MS, 0) < 0))
        keeper_kill(keeper, "cannot ask it to stop");
}

void keeper_destroy(struct keeper *keeper)
{
    if (!keeper->supervisor)
        return;
    watchdog_destroy(&keeper->watchdog);
    shm_unmap(keeper->counters, sizeof *keeper->counters);
    fd_close(&keeper->counters_fd);
}

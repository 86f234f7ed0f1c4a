#include "daemon/supervisor/server/service.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#define STATUS_MS 5000U

/* One pixel of 7 goes through pinned memory, device memory and three kernels. */
#define TRIAL                                                                                      \
    "{\"cmd\":\"run\",\"pipeline\":\"convert=rgb,resize=64x64,stats\",\"format\":\"gray\","        \
    "\"width\":1,\"height\":1,\"data\":\"Bw==\"}\n"
#define TRIAL_SUM (UINT64_C(7) * 3 * 64 * 64)

__attribute__((format(printf, 1, 2))) static void service_tell(const char *format, ...)
{
    char text[2 * MESSAGE_BYTES] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    const int result = sd_notify(0, text);
    if (result < 0)
        log_line("cannot notify the service manager: %s", strerror(-result));
}

static void tell_status(struct supervisor *supervisor)
{
    const struct worker_manager *manager = &supervisor->manager;
    struct service *service = &supervisor->service;
    char status[sizeof service->status];
    struct error obstacle;

    if (worker_manager_check_ready(manager, &obstacle))
        (void)snprintf(status, sizeof status, "Not ready: %s", obstacle.message);
    else
        (void)snprintf(status, sizeof status,
                       "%s: %" PRIu32 " clients, %" PRIu64 " jobs done, %" PRIu64
                       " failed, %" PRIu64 " worker restarts",
                       manager->device.name, supervisor->connection_count,
                       counter_get(&manager->counters->jobs_completed),
                       counter_get(&manager->counters->jobs_failed), manager->restarts);
    if (strcmp(status, service->status) != 0)
        service_tell("STATUS=%s", status);
    memcpy(service->status, status, sizeof status);
}

/* This says only that the loop turns. A stalled worker is the keeper's to replace. */
static void on_tick(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->loop->data;

    if (supervisor->service.has_watchdog)
        service_tell("WATCHDOG=1");
    if (supervisor->service.is_ready && !supervisor->drain.active && !supervisor->stopping)
        tell_status(supervisor);
}

static void end_trial(struct service *service)
{
    if (service->trial_fd < 0)
        return;
    uv_close((uv_handle_t *)&service->trial_poll, NULL);
    line_reader_clear(&service->trial_reader);
    fd_close(&service->trial_fd);
}

static enum status check_trial(const char *line, size_t length, struct error *error)
{
    cJSON *reply = NULL;
    uint64_t sum = 0;

    if (json_parse_object(line, length, &reply, error))
        return error_status(error);

    const cJSON *result = cJSON_GetObjectItemCaseSensitive(reply, "result");
    const bool is_right = !json_get_u64(result, "sum", true, &sum, error) && sum == TRIAL_SUM;
    cJSON_Delete(reply);
    return is_right
               ? STATUS_OK
               : failure(error, STATUS_DEVICE, "a first job went wrong: %.*s", (int)length, line);
}

static void on_trial_reply(uv_poll_t *poll, int result, int events)
{
    struct supervisor *supervisor = poll->loop->data;
    struct service *service = &supervisor->service;
    const ssize_t received =
        line_reader_fill(&service->trial_reader, service->trial_fd, MSG_DONTWAIT);
    const bool may_come = result == 0 && (received > 0 || (received < 0 && errno == EAGAIN));
    size_t length = 0;
    const char *line = line_reader_next(&service->trial_reader, false, &length);
    struct error error;

    (void)events;
    if (!line && may_come)
        return;
    if (!line || check_trial(line, length, &error)) {
        supervisor_stop(supervisor, line ? error.message : "a first job got no answer");
        return;
    }
    end_trial(service);
    service->is_ready = true;
    service_tell("READY=1\nSTATUS=%s: ready", supervisor->manager.device.name);
}

static enum status start_trial(struct supervisor *supervisor, struct error *error)
{
    struct service *service = &supervisor->service;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return failure_errno(error, "cannot connect for a first job");
    connection_accept(supervisor, ends[0]);
    if (status_from_uv(uv_poll_init(&supervisor->loop, &service->trial_poll, ends[1]),
                       "watch a socket", error)) {
        fd_close(&ends[1]);
        return error_status(error);
    }
    service->trial_fd = ends[1];
    if (send(ends[1], TRIAL, strlen(TRIAL), MSG_NOSIGNAL) != (ssize_t)strlen(TRIAL))
        return failure_errno(error, "cannot send a first job");
    return status_from_uv(uv_poll_start(&service->trial_poll, UV_READABLE, on_trial_reply),
                          "watch a socket", error);
}

enum status service_begin(struct supervisor *supervisor, struct error *error)
{
    struct service *service = &supervisor->service;
    uint64_t patience_us = 0;

    if (!getenv("NOTIFY_SOCKET"))
        return STATUS_OK;

    const int enabled = sd_watchdog_enabled(0, &patience_us);
    const uint64_t tick_ms = enabled > 0 ? min_u64(patience_us / 3000 + 1, STATUS_MS) : STATUS_MS;
    service->has_watchdog = enabled > 0;
    if (status_from_uv(enabled, "read WATCHDOG_USEC", error) ||
        status_from_uv(uv_timer_init(&supervisor->loop, &service->tick), "make a timer", error) ||
        status_from_uv(uv_timer_start(&service->tick, on_tick, tick_ms, tick_ms), "start a timer",
                       error))
        return error_status(error);
    uv_unref((uv_handle_t *)&service->tick);
    return start_trial(supervisor, error);
}

void service_stop(struct service *service, const char *cause)
{
    end_trial(service);
    service_tell("STOPPING=1\nSTATUS=%s", cause ? cause : "Stopping");
}

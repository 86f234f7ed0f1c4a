#include "daemon/supervisor/server/service.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#define STATUS_MS 5000U

/* The self-test sends one pixel with the value 7 through pinned memory, device memory and three
 * kernels. */
#define SELF_TEST                                                                                  \
    "{\"cmd\":\"run\",\"pipeline\":\"convert=rgb,resize=64x64,stats\",\"format\":\"gray\","        \
    "\"width\":1,\"height\":1,\"data\":\"Bw==\"}\n"
#define SELF_TEST_SUM (UINT64_C(7) * 3 * 64 * 64)

__attribute__((format(printf, 1, 2))) static void notify(const char *format, ...)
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

static void notify_status(struct service *service)
{
    const struct worker_manager *manager = service->context->manager;
    char status[sizeof service->status];
    struct error reason;

    if (worker_manager_check_ready(manager, &reason))
        (void)snprintf(status, sizeof status, "Not ready: %s", reason.message);
    else
        (void)snprintf(status, sizeof status,
                       "%s: %" PRIu32 " clients, %" PRIu64 " jobs done, %" PRIu64
                       " failed, %" PRIu64 " worker restarts",
                       manager->device.name, service->context->caller_count,
                       counter_get(&manager->counters->jobs_completed),
                       counter_get(&manager->counters->jobs_failed), manager->restarts);
    if (strcmp(status, service->status) != 0)
        notify("STATUS=%s", status);
    memcpy(service->status, status, sizeof status);
}

/* WATCHDOG=1 says only that the supervisor's loop is running. The supervisor replaces a stalled
 * worker itself. */
static void on_tick(uv_timer_t *timer)
{
    struct service *service = container_of(timer, struct service, tick);

    if (service->has_watchdog)
        notify("WATCHDOG=1");
    if (service->is_ready && !service->lifecycle->draining && !service->lifecycle->stopping)
        notify_status(service);
}

static void end_self_test(struct service *service)
{
    if (service->self_test.fd < 0)
        return;
    uv_close((uv_handle_t *)&service->self_test.poll, NULL);
    line_reader_clear(&service->self_test.reader);
    fd_close(&service->self_test.fd);
}

static enum status check_self_test(const char *line, size_t length, struct error *error)
{
    cJSON *reply = NULL;
    uint64_t sum = 0;

    if (json_parse_object(line, length, &reply, error))
        return error_status(error);

    const cJSON *result = cJSON_GetObjectItemCaseSensitive(reply, "result");
    const bool is_right = !json_get_u64(result, "sum", true, &sum, error) && sum == SELF_TEST_SUM;
    cJSON_Delete(reply);
    return is_right
               ? STATUS_OK
               : failure(error, STATUS_DEVICE, "a first job went wrong: %.*s", (int)length, line);
}

static void on_self_test_reply(uv_poll_t *poll, int result, int events)
{
    struct service *service = container_of(poll, struct service, self_test.poll);
    const ssize_t received =
        line_reader_fill(&service->self_test.reader, service->self_test.fd, MSG_DONTWAIT);
    const bool may_come = result == 0 && (received > 0 || (received < 0 && errno == EAGAIN));
    size_t length = 0;
    const char *line = line_reader_next(&service->self_test.reader, false, &length);
    struct error error;

    (void)events;
    if (!line && may_come)
        return;
    if (!line || check_self_test(line, length, &error)) {
        lifecycle_stop(service->lifecycle, line ? error.message : "a first job got no answer");
        return;
    }
    end_self_test(service);
    service->is_ready = true;
    notify("READY=1\nSTATUS=%s: ready", service->context->manager->device.name);
}

static enum status start_self_test(struct service *service, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return failure_errno(error, "cannot connect for a first job");
    connection_accept(service->context, ends[0]);
    if (status_from_uv(uv_poll_init(service->context->loop, &service->self_test.poll, ends[1]),
                       "watch a socket", error)) {
        fd_close(&ends[1]);
        return error_status(error);
    }
    service->self_test.fd = ends[1];
    if (send(ends[1], SELF_TEST, strlen(SELF_TEST), MSG_NOSIGNAL) != (ssize_t)strlen(SELF_TEST))
        return failure_errno(error, "cannot send a first job");
    return status_from_uv(uv_poll_start(&service->self_test.poll, UV_READABLE, on_self_test_reply),
                          "watch a socket", error);
}

void service_init(struct service *service, struct command_context *context,
                  struct lifecycle *lifecycle)
{
    *service = (struct service){.context = context, .lifecycle = lifecycle, .self_test.fd = -1};
}

enum status service_begin(struct service *service, struct error *error)
{
    uint64_t interval_us = 0;

    if (!getenv("NOTIFY_SOCKET"))
        return STATUS_OK;

    const int enabled = sd_watchdog_enabled(0, &interval_us);
    /* There are three ticks in each of the watchdog's intervals. */
    const uint64_t tick_ms = enabled > 0 ? min_u64(interval_us / 3000 + 1, STATUS_MS) : STATUS_MS;
    service->has_watchdog = enabled > 0;
    if (status_from_uv(enabled, "read WATCHDOG_USEC", error) ||
        status_from_uv(uv_timer_init(service->context->loop, &service->tick), "make a timer",
                       error) ||
        status_from_uv(uv_timer_start(&service->tick, on_tick, tick_ms, tick_ms), "start a timer",
                       error))
        return error_status(error);
    uv_unref((uv_handle_t *)&service->tick);
    return start_self_test(service, error);
}

void service_stop(struct service *service, const char *cause)
{
    end_self_test(service);
    notify("STOPPING=1\nSTATUS=%s", cause ? cause : "Stopping");
}

#include "daemon/supervisor/worker_link.h"

#include "daemon/log.h"
#include "daemon/supervisor/session.h"
#include "daemon/worker/worker.h"
#include "proto/shm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STOP_GRACE_MS 5000
#define RETRY_MS 200
#define FAILED_STARTS_MAX 5U

static void kill_worker(struct worker_link *link, const char *cause)
{
    if (link->pid == 0)
        return;
    log_line("ending the worker: %s", cause);
    if (uv_process_kill(&link->process, SIGKILL) < 0)
        log_line("cannot signal the worker");
}

static void on_channel(uv_poll_t *poll, int result, int events);

static void flush(struct worker_link *link)
{
    int events = UV_READABLE;

    if (link->channel < 0)
        return;
    while (!list_is_empty(&link->senders) && !link->supervisor->stopping) {
        struct session *session = container_of(link->senders.next, struct session, sending);
        struct message message;
        struct wire_fds fds;

        if (!session_next_message(session, &message, &fds)) {
            list_remove(&session->sending);
        } else if (channel_send(link->channel, &message, &fds, MSG_DONTWAIT) >= 0) {
            session_message_sent(session);
        } else {
            /* If the worker has died, its replacement is sent everything. */
            if (errno == EAGAIN)
                events |= UV_WRITABLE;
            else if (errno != EPIPE && errno != ECONNRESET)
                kill_worker(link, strerror(errno));
            break;
        }
    }
    if (uv_poll_start(&link->poll, events, on_channel) < 0)
        kill_worker(link, "cannot watch its channel");
}

void worker_link_send(struct worker_link *link, struct session *session)
{
    list_append(&link->senders, &session->sending);
    flush(link);
}

static void on_ready(struct worker_link *link, const struct message *message)
{
    if (message->status) {
        (void)snprintf(link->start_failure, sizeof link->start_failure, "%.255s", message->text);
        return;
    }
    link->ready = true;
    link->failed_starts = 0;
    link->backend = message->backend;
    link->driver_version = message->driver_version;
    link->runtime_version = message->runtime_version;
    (void)snprintf(link->device_name, sizeof link->device_name, "%.127s", message->text);
    if (!link->has_served && !link->supervisor->stopping)
        supervisor_begin_serving(link->supervisor);
    link->has_served = true;
}

/* Returns false at the end of the channel. */
static bool read_messages(struct worker_link *link)
{
    for (;;) {
        struct message message;
        struct wire_fds fds;
        struct error error;
        ssize_t received = channel_receive(link->channel, &message, &fds, MSG_DONTWAIT);

        wire_fds_close(&fds);
        /* A reset says that the worker left messages unread; its own are still to come. */
        if (received < 0 && errno == ECONNRESET)
            continue;
        if (received <= 0)
            return received < 0 && errno == EAGAIN;

        struct session *session = handle_find(&link->supervisor->sessions, message.session);
        error_format(&error, message.status, 0, "%s", message.text);
        if (message.type == MESSAGE_READY)
            on_ready(link, &message);
        else if (session && message.type == MESSAGE_REPLY)
            session_on_reply(session, &message.capacity, message.status ? &error : NULL);
        else if (session && message.type == MESSAGE_BROKEN)
            session_on_broken(session, &error);
    }
}

static void on_channel(uv_poll_t *poll, int result, int events)
{
    struct worker_link *link = container_of(poll, struct worker_link, poll);

    (void)events;
    if (read_messages(link) && result == 0)
        flush(link);
    else if (uv_poll_stop(poll) < 0)
        kill_worker(link, "cannot stop watching its channel");
}

static enum status spawn(struct worker_link *link, struct error *error);

static void on_restart_due(uv_timer_t *timer)
{
    struct worker_link *link = container_of(timer, struct worker_link, timer);
    struct handle_table *sessions = &link->supervisor->sessions;
    struct error error;

    /* Before the channel opens: what a session sends first is its attachment. */
    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            session_start_over(sessions->entries[i].object);
    link->restarts++;
    if (spawn(link, &error))
        supervisor_stop(link->supervisor, error.message);
}

/* A timer, not a direct call, because the handles of the last worker must finish closing. */
static void on_process_closed(uv_handle_t *process)
{
    struct worker_link *link = container_of((uv_process_t *)process, struct worker_link, process);

    if (!link->supervisor->stopping &&
        uv_timer_start(&link->timer, on_restart_due, link->failed_starts ? RETRY_MS : 0, 0) < 0)
        supervisor_stop(link->supervisor, "cannot start a timer");
}

static void close_channel(struct worker_link *link)
{
    uv_close((uv_handle_t *)&link->poll, NULL);
    fd_close(&link->channel);
    ledger_close(&link->ledger);
}

static void on_worker_exit(uv_process_t *process, int64_t code, int signal_number)
{
    struct worker_link *link = container_of(process, struct worker_link, process);
    struct supervisor *supervisor = link->supervisor;
    char ending[MESSAGE_BYTES];

    if (signal_number)
        (void)snprintf(ending, sizeof ending, "the worker, process %d, was killed: %s", link->pid,
                       strsignal(signal_number));
    else
        (void)snprintf(ending, sizeof ending, "the worker, process %d, ended with status %d",
                       link->pid, (int)code);
    link->pid = 0;
    read_messages(link);
    close_channel(link);
    uv_close((uv_handle_t *)process, on_process_closed);
    link->failed_starts += !link->ready;
    link->ready = false;
#define X(group, name, kind)                                                                       \
    if (COUNTER_##kind == COUNTER_LEVEL)                                                           \
        counter_set(&link->counters->group##_##name, 0);
    COUNTER_TABLE(X)
#undef X

    const char *cause = link->start_failure[0] ? link->start_failure : ending;
    if (supervisor->stopping) {
        uv_timer_stop(&link->timer);
        if (code) {
            log_line("%s", cause);
            supervisor->exit_code = EXIT_FAILURE;
        }
    } else if (!link->has_served || link->failed_starts >= FAILED_STARTS_MAX) {
        supervisor_stop(supervisor, cause);
    } else {
        log_line("%s; starting another", cause);
    }
}

static enum status spawn_process(struct worker_link *link, int channel, int ledger,
                                 struct error *error)
{
    char name[] = "cubatchd";
    char argument[] = WORKER_ARGUMENT;
    char *arguments[] = {name, argument, NULL};
    uv_stdio_container_t streams[] = {
        [STDOUT_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDOUT_FILENO},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [CHANNEL_FD] = {.flags = UV_INHERIT_FD, .data.fd = channel},
        [LEDGER_FD] = {.flags = UV_INHERIT_FD, .data.fd = ledger},
    };
    /* This very binary, even if an upgrade has since replaced the file. */
    uv_process_options_t options = {.file = "/proc/self/exe",
                                    .args = arguments,
                                    .exit_cb = on_worker_exit,
                                    .stdio = streams,
                                    .stdio_count = LEDGER_FD + 1};
    int result = uv_spawn(&link->supervisor->loop, &link->process, &options);

    if (result < 0)
        uv_close((uv_handle_t *)&link->process, NULL);
    else
        link->pid = link->process.pid;
    return status_from_uv(result, "start the worker", error);
}

static enum status spawn(struct worker_link *link, struct error *error)
{
    const struct options *options = link->supervisor->options;
    const struct wire_fds fds = {.fds = {link->counters_fd}, .count = 1};
    /* link->backend, so that the choice is made once: a replacement never moves to the CPU. */
    const struct message start = {.type = MESSAGE_START,
                                  .backend = link->backend,
                                  .device = (unsigned)options->device,
                                  .limits = options->limits};
    int ledger = -1;
    int ends[2];

    link->start_failure[0] = '\0';
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return failure_errno(error, "cannot make the worker's channel");

    enum status status =
        channel_send(ends[0], &start, &fds, 0) < 0
            ? failure_errno(error, "cannot write to the worker's channel")
            : status_from_uv(uv_poll_init(&link->supervisor->loop, &link->poll, ends[0]),
                             "watch the worker's channel", error);
    if (status) {
        fd_close(&ends[0]);
    } else {
        link->channel = ends[0];
        status = ledger_open(&link->ledger, &link->supervisor->loop, &ledger, error);
        if (!status)
            status = spawn_process(link, ends[1], ledger, error);
        if (status)
            close_channel(link);
    }
    fd_close(&ledger);
    fd_close(&ends[1]);
    flush(link);
    return status;
}

enum status worker_link_start(struct worker_link *link, struct supervisor *supervisor,
                              struct error *error)
{
    void *counters = NULL;

    if (status_from_uv(uv_timer_init(&supervisor->loop, &link->timer), "make a timer", error))
        return error_status(error);
    link->supervisor = supervisor;
    link->channel = link->counters_fd = -1;
    link->backend = supervisor->options->backend;
    list_init(&link->senders);
    if (shm_create("cubatch-counters", sizeof(struct counters), &link->counters_fd, error) ||
        shm_map(link->counters_fd, sizeof(struct counters), &counters, error))
        return error_status(error);
    link->counters = counters;
    return spawn(link, error);
}

static void on_stop_overdue(uv_timer_t *timer)
{
    kill_worker(container_of(timer, struct worker_link, timer), "it has not stopped by itself");
}

void worker_link_stop(struct worker_link *link)
{
    if (!link->supervisor)
        return;
    uv_timer_stop(&link->timer);
    if (link->pid && (shutdown(link->channel, SHUT_WR) < 0 ||
                      uv_timer_start(&link->timer, on_stop_overdue, STOP_GRACE_MS, 0) < 0))
        kill_worker(link, "cannot ask it to stop");
}

void worker_link_destroy(struct worker_link *link)
{
    if (!link->supervisor)
        return;
    struct handle_table *sessions = &link->supervisor->sessions;

    for (uint32_t i = 0; i < sessions->capacity; i++)
        if (sessions->entries[i].object)
            session_destroy(sessions->entries[i].object);
    shm_unmap(link->counters, sizeof *link->counters);
    fd_close(&link->counters_fd);
}

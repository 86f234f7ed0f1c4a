#include "daemon/supervisor/session/child.h"

#include "daemon/log.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_closed(uv_handle_t *handle)
{
    free(container_of((uv_process_t *)handle, struct child, process));
}

static void on_exited(uv_process_t *process, int64_t code, int signal_number)
{
    struct child *child = container_of(process, struct child, process);

    child->ended(child, (int)code, signal_number);
    uv_close((uv_handle_t *)process, on_closed);
}

enum status child_start(uv_loop_t *loop, const char *first, const char *second, const int fds[2],
                        child_ended *ended, void *owner, struct child **started,
                        struct error *error)
{
    char name[] = "cubatchd";
    char *arguments[] = {name, (char *)first, (char *)second, NULL};
    uv_stdio_container_t streams[] = {
        {.flags = UV_IGNORE},
        {.flags = UV_INHERIT_FD, .data.fd = STDOUT_FILENO},
        {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        {.flags = UV_INHERIT_FD, .data.fd = fds[0]},
        {.flags = UV_INHERIT_FD, .data.fd = fds[1]},
    };
    const uv_process_options_t options = {.file = "/proc/self/exe",
                                          .args = arguments,
                                          .exit_cb = on_exited,
                                          .stdio = streams,
                                          .stdio_count = sizeof streams / sizeof streams[0]};
    struct child *child = calloc(1, sizeof *child);

    if (!child)
        return failure_memory(error);
    child->ended = ended;
    child->owner = owner;
    if (status_from_uv(uv_spawn(loop, &child->process, &options), "start a process", error)) {
        uv_close((uv_handle_t *)&child->process, on_closed);
        return error_status(error);
    }
    *started = child;
    return STATUS_OK;
}

void child_kill(struct child *child)
{
    if (child && uv_process_kill(&child->process, SIGKILL) < 0)
        log_line("cannot signal process %d", child_pid(child));
}

void child_describe_end(char text[MESSAGE_BYTES], int code, int signal_number)
{
    if (signal_number)
        (void)snprintf(text, MESSAGE_BYTES, "was killed: %s", strsignal(signal_number));
    else
        (void)snprintf(text, MESSAGE_BYTES, "ended with status %d", code);
}

/* A child process: a worker or a compiler. It runs the same binary as the supervisor, even if an
 * upgrade has replaced the file since the supervisor started. */
#ifndef DAEMON_SUPERVISOR_SESSION_CHILD_H
#define DAEMON_SUPERVISOR_SESSION_CHILD_H

#include "proto/util/error.h"

#include <uv.h>

struct child;

/* The loop calls this when it has reaped the process, and frees `child` afterwards. */
typedef void child_ended(struct child *child, int code, int signal_number);

struct child {
    uv_process_t process;
    child_ended *ended;
    void *owner;
};

/* Starts a process with the arguments `first` and `second`, of which `second` may be NULL. The
 * process receives `fds` as its descriptors 3 and 4. */
enum status child_start(uv_loop_t *loop, const char *first, const char *second, const int fds[2],
                        child_ended *ended, void *owner, struct child **started,
                        struct error *error);

/* Sends SIGKILL. It does nothing if `child` is NULL. */
void child_kill(struct child *child);

static inline int child_pid(const struct child *child)
{
    return child ? child->process.pid : 0;
}

/* Writes how a process ended, as in "was killed: Aborted". */
void child_describe_end(char text[MESSAGE_BYTES], int code, int signal_number);

#endif

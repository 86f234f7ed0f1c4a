/* A process that runs this very binary, even if an upgrade has since replaced the file. */
#ifndef DAEMON_SUPERVISOR_SESSION_CHILD_H
#define DAEMON_SUPERVISOR_SESSION_CHILD_H

#include "proto/util/error.h"

#include <uv.h>

struct child;

/* The child is freed after this returns. */
typedef void child_ended(struct child *child, int code, int signal_number);

struct child {
    uv_process_t process;
    child_ended *ended;
    void *owner;
};

/* `second` may be NULL. The child has `fds` as 3 and 4. */
enum status child_start(uv_loop_t *loop, const char *first, const char *second, const int fds[2],
                        child_ended *ended, void *owner, struct child **started,
                        struct error *error);

/* Takes NULL. */
void child_kill(struct child *child);

static inline int child_pid(const struct child *child)
{
    return child ? child->process.pid : 0;
}

/* As in "was killed: Aborted". */
void child_describe_end(char text[MESSAGE_BYTES], int code, int signal_number);

#endif

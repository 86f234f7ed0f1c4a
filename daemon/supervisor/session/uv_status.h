/* Turns libuv's error codes into this project's errors. */
#ifndef DAEMON_SUPERVISOR_SESSION_UV_STATUS_H
#define DAEMON_SUPERVISOR_SESSION_UV_STATUS_H

#include "proto/util/error.h"

/* `result` is what a libuv call returned. A failure's message starts with "cannot" and `action`. */
static inline enum status status_from_uv(int result, const char *action, struct error *error)
{
    if (result >= 0)
        return STATUS_OK;
    errno = -result;
    return failure_errno(error, "cannot %s", action);
}

#endif

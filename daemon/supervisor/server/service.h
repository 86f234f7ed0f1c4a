/* What a service manager is told. Without $NOTIFY_SOCKET, none of this does anything. */
#ifndef DAEMON_SUPERVISOR_SERVER_SERVICE_H
#define DAEMON_SUPERVISOR_SERVER_SERVICE_H

#include "proto/util/error.h"
#include "proto/wire.h"

#include <uv.h>

struct supervisor;

struct service {
    bool is_ready;
    uv_timer_t tick;
    bool has_watchdog;
    char status[MESSAGE_BYTES + 16]; /* as last sent */
    /* The client's end of the connection that runs the first job. */
    int trial_fd;
    uv_poll_t trial_poll;
    struct line_reader trial_reader;
};

/* Runs a job as a client would, and says that the daemon is ready once its result is right. */
enum status service_begin(struct supervisor *supervisor, struct error *error);

void service_stop(struct service *service, const char *cause);

#endif

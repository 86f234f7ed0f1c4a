/* Tells a service manager, such as systemd, whether the daemon is ready, alive or stopping. If
 * $NOTIFY_SOCKET is not set, this module does nothing. */
#ifndef DAEMON_SUPERVISOR_SERVER_SERVICE_H
#define DAEMON_SUPERVISOR_SERVER_SERVICE_H

#include "daemon/supervisor/commands/caller.h"

/* The client's end of the connection that runs one job to test the daemon. */
struct self_test {
    int fd; /* It is -1 unless the test is running. */
    uv_poll_t poll;
    struct line_reader reader;
};

struct service {
    struct command_context *context;
    struct lifecycle *lifecycle;
    struct self_test self_test;
    bool is_ready;
    bool has_watchdog; /* The service manager expects WATCHDOG=1 at regular times. */
    uv_timer_t tick;
    char status[MESSAGE_BYTES + 16]; /* This is the status line that was sent last. */
};

void service_init(struct service *service, struct command_context *context,
                  struct lifecycle *lifecycle);

/* Runs a job as a client would. If the result is right, it reports that the daemon is ready, and
 * otherwise it stops the daemon. */
enum status service_begin(struct service *service, struct error *error);

/* Reports that the daemon is stopping. `cause` may be NULL. */
void service_stop(struct service *service, const char *cause);

#endif

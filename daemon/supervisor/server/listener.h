/* The listening socket. The daemon either makes it, or inherits it from the service manager. */
#ifndef DAEMON_SUPERVISOR_SERVER_LISTENER_H
#define DAEMON_SUPERVISOR_SERVER_LISTENER_H

#include "daemon/supervisor/commands/caller.h"
#include "proto/endpoint.h"

#include <sys/stat.h>

struct listener {
    struct command_context *context;
    struct lifecycle *lifecycle;
    struct sockaddr_un address;
    bool is_open;
    int fd;
    struct stat file; /* It identifies the socket's file, so that no other file is removed. */
    uv_poll_t poll;
    uv_timer_t pause;
};

void listener_init(struct listener *listener, struct command_context *context,
                   struct lifecycle *lifecycle);

/* Chooses the path, and checks that it is free. Call this before the device starts, which is slow,
 * so that a bad path fails at once. */
enum status listener_prepare(struct listener *listener, struct error *error);

/* Starts to accept clients. A socket that is not inherited appears only now, so its presence shows
 * that the daemon can run jobs. */
enum status listener_open(struct listener *listener, struct error *error);

void listener_close(struct listener *listener);

#endif

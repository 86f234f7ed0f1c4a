/* The listening socket. */
#ifndef DAEMON_SUPERVISOR_SERVER_LISTENER_H
#define DAEMON_SUPERVISOR_SERVER_LISTENER_H

#include "proto/endpoint.h"

#include <sys/stat.h>
#include <uv.h>

struct supervisor;

struct listener {
    struct supervisor *supervisor;
    struct sockaddr_un address;
    bool open;
    int fd;
    struct stat file; /* so that only our own socket is removed */
    uv_poll_t poll;
    uv_timer_t pause;
};

/* Settles the path and checks that it is free, before the slow start of the device. */
enum status listener_prepare(struct listener *listener, struct supervisor *supervisor,
                             struct error *error);

/* Unless it was inherited, the socket appears only now, so its presence means that the daemon can
 * run jobs. */
enum status listener_open(struct listener *listener, struct error *error);

void listener_close(struct listener *listener);

#endif

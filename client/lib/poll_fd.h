/* The descriptor that cubatch_poll_fd returns. It is an epoll set of two descriptors: the
 * doorbell, for results that are still in the ring, and an eventfd, for results that the library
 * has already taken from it. */
#ifndef CLIENT_LIB_POLL_FD_H
#define CLIENT_LIB_POLL_FD_H

#include "proto/util/error.h"

#include <stdbool.h>

struct poll_fd {
    int epoll_fd; /* Both descriptors are -1 until the program asks for one. */
    int event_fd;
    bool is_raised;
};

static inline bool poll_fd_is_open(const struct poll_fd *poll)
{
    return poll->epoll_fd >= 0;
}

enum status poll_fd_open(struct poll_fd *poll, int doorbell, struct error *error);
void poll_fd_close(struct poll_fd *poll);

/* Makes the eventfd readable or not. The descriptor must be open. */
void poll_fd_set_ready(struct poll_fd *poll, bool ready);

#endif

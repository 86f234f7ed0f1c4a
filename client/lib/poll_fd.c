#include "client/lib/poll_fd.h"

#include "proto/util/shm.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

enum status poll_fd_open(struct poll_fd *poll, int doorbell, struct error *error)
{
    struct epoll_event event = {.events = EPOLLIN};

    if ((poll->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        (poll->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        epoll_ctl(poll->epoll_fd, EPOLL_CTL_ADD, poll->event_fd, &event) == 0 &&
        epoll_ctl(poll->epoll_fd, EPOLL_CTL_ADD, doorbell, &event) == 0)
        return STATUS_OK;
    poll_fd_close(poll);
    return failure_errno(error, "cannot make a descriptor to poll");
}

void poll_fd_close(struct poll_fd *poll)
{
    fd_close(&poll->epoll_fd);
    fd_close(&poll->event_fd);
}

void poll_fd_set_ready(struct poll_fd *poll, bool ready)
{
    if (ready && !poll->is_raised)
        event_raise(poll->event_fd);
    else if (!ready && poll->is_raised)
        event_clear(poll->event_fd);
    poll->is_raised = ready;
}

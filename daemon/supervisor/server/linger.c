#include "daemon/supervisor/server/linger.h"

#include "proto/util/shm.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* No event tells when a socket that is shut down has been read, so a timer checks. */
#define CHECK_MS 500U
/* These are the socket, and the ring and the doorbell that may be in it. */
#define LINGER_DESCRIPTORS 3U

struct lingering {
    uv_timer_t timer;
    const struct lifecycle *lifecycle;
    struct user *user;
    int fd;
};

static bool must_stay(const struct lifecycle *lifecycle, int fd)
{
    int unread = 0;

    return !lifecycle->stopping && ioctl(fd, SIOCOUTQ, &unread) == 0 && unread > 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct lingering *socket = container_of((uv_timer_t *)handle, struct lingering, timer);

    fd_close(&socket->fd);
    user_refund_descriptors(socket->user, LINGER_DESCRIPTORS);
    user_put(socket->user);
    free(socket);
}

static void on_check(uv_timer_t *timer)
{
    const struct lingering *socket = container_of(timer, struct lingering, timer);

    if (!must_stay(socket->lifecycle, socket->fd))
        uv_close((uv_handle_t *)timer, on_closed);
}

void linger_close(const struct command_context *context, struct user *user, int fd)
{
    struct lingering *socket = must_stay(context->lifecycle, fd) ? malloc(sizeof *socket) : NULL;

    if (!socket || shutdown(fd, SHUT_RDWR) < 0 ||
        uv_timer_init(context->loop, &socket->timer) < 0) {
        free(socket);
        fd_close(&fd);
        return;
    }
    socket->lifecycle = context->lifecycle;
    socket->user = user;
    socket->fd = fd;
    user->references++;
    user_add_descriptors(user, LINGER_DESCRIPTORS);
    if (uv_timer_start(&socket->timer, on_check, CHECK_MS, CHECK_MS) < 0)
        uv_close((uv_handle_t *)&socket->timer, on_closed);
}

#include "client/lib/connection.h"

#include <sys/socket.h>

void connection_end(cubatch *gpu)
{
    if (gpu->ended)
        return;
    gpu->ended = true;
    /* This wakes a thread that waits for a reply, and tells the daemon if that is still running. It
     * fails only if the daemon has gone. */
    (void)shutdown(gpu->control.fd, SHUT_RDWR);
    if (gpu->queue.ring.header)
        (void)queue_take_completions(&gpu->queue, &gpu->waiters);
    queue_fail_unfinished(&gpu->queue, &gpu->waiters);
    waiters_wake_all(&gpu->waiters);
    connection_update_poll_fd(gpu);
}

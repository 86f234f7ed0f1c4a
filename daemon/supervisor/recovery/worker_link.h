/* The supervisor's end of the channel to the present worker. It sends the sessions' messages, and
 * passes the worker's replies back to the sessions. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_LINK_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_LINK_H

#include "daemon/ipc/channel.h"
#include "daemon/supervisor/recovery/lifecycle.h"
#include "daemon/supervisor/recovery/slab_moves.h"
#include "daemon/supervisor/recovery/worker_process.h"

#include <uv.h>

struct worker_link {
    /* The link's owner sets these five, and sets `channel` to -1. */
    struct sessions *sessions;
    struct model_cache *models;
    struct worker_process *worker;
    const struct lifecycle *lifecycle;
    void (*on_ready)(struct worker_link *link, const struct message *ready);

    int channel; /* It is -1 while there is no worker. */
    uv_poll_t poll;
    struct slab_moves slab_moves;
    /* A worker is sent no session until it is ready. So until then, only the supervisor writes to
     * the journals. */
    bool may_send;
    bool has_sent_all; /* MESSAGE_ALL_SENT has gone. */
    bool ended;        /* The worker has closed its end. */
};

/* Connects to a new worker, and takes `channel`. It sends `start` with `fds`, to which it adds a
 * new socket for slab moves. */
enum status worker_link_begin(struct worker_link *link, uv_loop_t *loop, int channel,
                              const struct message *start, struct wire_fds fds,
                              struct error *error);

/* Reads the last messages of a worker that has been reaped, and closes the channel. The loop must
 * run once more before the next worker_link_begin, so that libuv can release the handles. */
void worker_link_end(struct worker_link *link);

/* Sends the sessions' messages. Those that cannot go yet are sent when there is a worker and the
 * channel has room. It reads nothing, so it never finishes a change. */
void worker_link_flush(struct worker_link *link);

#endif

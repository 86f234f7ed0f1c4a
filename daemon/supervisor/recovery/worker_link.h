/* The supervisor's end of the channel to the present worker. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_LINK_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_LINK_H

#include "daemon/ipc/channel.h"
#include "daemon/supervisor/recovery/slab_moves.h"
#include "proto/util/list.h"

#include <uv.h>

struct session;

struct worker_link {
    uv_poll_t poll;
    int channel; /* -1 while there is none */
    struct slab_moves slab_moves;
    /* Until the worker is ready it is sent no session, so the journals are the supervisor's. */
    bool open;
    bool ended;          /* the worker has closed its end */
    struct list senders; /* sessions that may have a message to send */
};

/* Takes the channel, and sends `start` with `fds` and a new ledger. */
enum status worker_link_begin(struct worker_link *link, uv_loop_t *loop, int channel,
                              const struct message *start, struct wire_fds fds,
                              struct error *error);

/* For a worker that has been reaped: reads what it left. The loop must turn before the next. */
void worker_link_end(struct worker_link *link);

/* Sends the session's messages, now or when there is a worker and room. Never calls back. */
void worker_link_send(struct worker_link *link, struct session *session);

#endif

/* Messages between the supervisor and the worker. Both run one binary, so nothing is versioned. */
#ifndef DAEMON_CHANNEL_H
#define DAEMON_CHANNEL_H

#include "kernels/backend.h"
#include "proto/bounds.h"
#include "proto/wire.h"

/* The worker's end, a SOCK_SEQPACKET socket. */
#define CHANNEL_FD 3

/* Work that has outlived this many workers is taken to be what kills them. */
#define WORKER_DEATHS_MAX 3U

enum message_type {
    MESSAGE_NONE,
    /* To the worker. */
    MESSAGE_START,  /* with the counters' memfd; answered by READY */
    MESSAGE_ATTACH, /* with the ring, the journal and the doorbell; `size` is the slots */
    MESSAGE_RESUME, /* all that the session had has been sent: its jobs may run */
    MESSAGE_MAP,    /* with the region's memfd */
    MESSAGE_UNMAP,  /* answered once no job uses the region and it is unmapped */
    MESSAGE_OPEN,   /* `text` is the pipeline */
    MESSAGE_CLOSE,
    MESSAGE_DETACH, /* answered once the worker holds nothing of the session's */
    /* To the supervisor. Where `status` is a failure, `text` explains it. */
    MESSAGE_READY, /* `text` names the device */
    MESSAGE_REPLY,
    MESSAGE_BROKEN, /* the session cannot go on */
};

struct message {
    enum message_type type;
    enum status status;
    bool wants_reply; /* without one, a failure is reported as BROKEN */
    enum backend_choice backend;
    unsigned device;
    uint64_t session;
    uint64_t handle;
    uint64_t size;
    uint64_t inode;
    char text[PIPELINE_TEXT_MAX + 1];
};

void message_set_text(struct message *message, const char *text);

/* Both return as send and recv do. */
ssize_t channel_send(int channel, const struct message *message, const struct wire_fds *fds,
                     int flags);
ssize_t channel_receive(int channel, struct message *message, struct wire_fds *fds, int flags);

#endif

/* Messages between the supervisor and the worker. Both run one binary, so nothing is versioned. */
#ifndef DAEMON_IPC_CHANNEL_H
#define DAEMON_IPC_CHANNEL_H

#include "kernels/backend/backend.h"
#include "proto/bounds.h"
#include "proto/format.h"
#include "proto/wire.h"

#include <inttypes.h>

/* The worker's ends, both SOCK_SEQPACKET. On the ledger, its helper thread sends MOVED and waits
 * for the reply. */
#define CHANNEL_FD 3
#define SLAB_MOVES_FD 4

/* For a kernel's name, and the seconds that are left. */
#define QUARANTINE_TEXT                                                                            \
    "kernel %.64s keeps faulting, and is quarantined for %" PRIu64 " s more: load a mended one"

enum message_type {
    MESSAGE_NONE,
    /* To the worker. */
    MESSAGE_WARM_UP, /* to a spare */
    MESSAGE_START,   /* with the start_fds; answered by READY */
    MESSAGE_ATTACH,  /* with the ring, the journal and the doorbell; `size` is the slots */
    MESSAGE_RESUME,  /* all that the session had has been sent: its jobs may run */
    MESSAGE_MAP,     /* with the region's memfd */
    MESSAGE_UNMAP,   /* answered once no job uses the region and it is unmapped */
    MESSAGE_LOAD,    /* a kernel; with the compiler's answer, of `size` bytes */
    MESSAGE_UNLOAD,
    MESSAGE_OPEN, /* `text` is the pipeline, and `kernels` its steps'; with any state's slab */
    MESSAGE_CLOSE,
    MESSAGE_ALLOCATE, /* a buffer; with its slab's descriptor, if the slab is anywhere */
    MESSAGE_FREE,
    MESSAGE_ASK,    /* how many items of `shape` fit a batch of the pipeline `handle` */
    MESSAGE_DETACH, /* answered once the worker holds nothing of the session's */
    /* To the supervisor. Where `status` is a failure, `text` explains it. */
    MESSAGE_READY, /* `text` names the device */
    MESSAGE_REPLY,
    MESSAGE_BROKEN, /* the session cannot go on */
    MESSAGE_MOVED,  /* with the slab's new descriptor */
};

enum start_fd {
    START_COUNTERS,
    START_INFLIGHT,
    START_SLAB_MOVES,
    START_WATCH,
    START_FDS
};

enum residency {
    SLAB_UNUSED, /* all zeros, and nowhere */
    SLAB_ON_DEVICE,
    SLAB_ON_HOST,
};

/* In the first two, 0 is no limit. */
struct memory_limits {
    uint64_t device_bytes;
    uint64_t user_device_bytes;
    double device_share; /* these two are of the whole device, in place of the bytes */
    double user_device_share;
    uint64_t wait_ns; /* that a job may go without the memory it needs */
};

struct capacity {
    uint64_t items;
    uint64_t item_bytes; /* of device memory */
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
    bool pin;
    bool lost;
    bool is_state; /* the slab is a pipeline's, and goes by its handle */
    uint32_t uid;
    enum residency residency;
    uint64_t slab;
    uint64_t slab_size;
    uint64_t offset;
    uint64_t program;
    uint64_t quarantined_until_ns;
    uint64_t kernels[PIPELINE_KERNELS_MAX];
    struct shape shape;
    struct capacity capacity;
    struct memory_limits limits;
    uint64_t time_limit_ns;
    bool shares_are_strict;
    unsigned architecture;
    unsigned driver_version;
    unsigned runtime_version;
    char text[PIPELINE_TEXT_MAX + 1];
};

void message_set_text(struct message *message, const char *text);

/* Both return as send and recv do. */
ssize_t channel_send(int channel, const struct message *message, const struct wire_fds *fds,
                     int flags);
ssize_t channel_receive(int channel, struct message *message, struct wire_fds *fds, int flags);

#endif

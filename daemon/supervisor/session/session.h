/* A session: a ring, with the regions, kernels, pipelines and buffers that its jobs may name.
 *
 * The session is the truth, and the worker's copy is built from it. Messages are not queued but
 * read off the session when the channel has room, so the same code builds the first worker and
 * every later one, and giving things back never needs memory.
 */
#ifndef DAEMON_SUPERVISOR_SESSION_SESSION_H
#define DAEMON_SUPERVISOR_SESSION_SESSION_H

#include "daemon/ipc/journal.h"
#include "daemon/supervisor/server/supervisor.h"
#include "daemon/supervisor/session/users.h"

/* A change that has this much blame for workers' deaths fails. */
#define CHANGE_BLAME_MAX 9U

struct resource;

extern const struct resource_kind_info {
    const char *name;
    enum message_type add;
    enum message_type remove;
} resource_kinds[RESOURCE_KINDS];

/* Called from the loop, never from within a session call. */
struct session_owner {
    /* The one change that may be outstanding has been made, or has failed with `error`. */
    void (*changed)(struct session_owner *owner, uint64_t handle, const struct error *error);
    /* The owner must close the session. */
    void (*broken)(struct session_owner *owner);
};

struct session {
    struct supervisor *supervisor;
    struct session_owner *owner; /* NULL once it is closed */
    struct user *user;
    uint64_t id;
    uint32_t slots;
    int ring_fd;
    int journal_fd;
    /* Mapped from the start, so that dealing with a worker's death needs no memory. */
    struct ring ring;
    struct journal *journal;
    uint64_t kernels_loaded;
    int doorbell; /* the worker's end */
    struct handle_table resources[RESOURCE_KINDS];
    uint64_t resource_bytes[RESOURCE_KINDS];
    struct handle_table slabs;
    struct slab *open_slab; /* the one that small buffers are being cut from */
    struct shape asked;
    struct capacity capacity; /* the answer */
    /* How much of it the present worker has been sent. */
    enum {
        SYNC_ATTACH,
        SYNC_RESOURCES,
        SYNC_RESUME,
        SYNC_DONE
    } sync;
    uint32_t sync_index; /* through each kind's table in turn */
    struct {
        enum message_type type; /* MESSAGE_NONE if nothing is outstanding */
        uint64_t handle;
        bool sent;
        unsigned blame;
    } change;
    struct list sending;
};

/* `doorbell` receives the client's end, which the caller owns. */
enum status session_create(struct supervisor *supervisor, struct session_owner *owner,
                           struct user *user, uint32_t slots, struct session **created,
                           int *doorbell, struct error *error);

/* Ends the owner's part. The session goes when the worker has let go of it. */
void session_close(struct session *session);

/* Each of these, if it succeeds, ends in a call of the owner's `changed`. `fd` is always taken. */
enum status session_add_region(struct session *session, int fd, struct error *error);
enum status session_add_kernel(struct session *session, struct cached_kernel *kernel,
                               struct error *error);
enum status session_add_pipeline(struct session *session, const char *text, struct error *error);
enum status session_add_buffer(struct session *session, uint64_t size, struct error *error);
/* With a `pipeline` of 0, only has the worker look at the device's memory. */
void session_ask(struct session *session, uint64_t pipeline, const struct shape *shape);
enum status session_remove(struct session *session, enum resource_kind kind, uint64_t handle,
                           struct error *error);

/* For the worker link. The descriptors stay the session's. */
bool session_next_message(struct session *session, struct message *message, struct wire_fds *fds);
void session_message_sent(struct session *session);
void session_on_reply(struct session *session, const struct capacity *capacity,
                      const struct error *error);
void session_on_broken(struct session *session, const struct error *error);
void session_destroy(struct session *session);

/* These two may destroy the session. The first readies it for the next worker, and returns whether
 * the last died while making a change that can kill one. The second is for when there is none. */
bool session_start_over(struct session *session, unsigned blame);
void session_refuse_change(struct session *session, const struct error *error);

#endif

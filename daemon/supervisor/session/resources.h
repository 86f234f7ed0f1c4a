/* What a session owns: regions, kernels, pipelines, and buffers with the slabs that they are cut
 * from. Each holds the charges that paid for it, and its destructor refunds them. */
#ifndef DAEMON_SUPERVISOR_SESSION_RESOURCES_H
#define DAEMON_SUPERVISOR_SESSION_RESOURCES_H

#include "daemon/supervisor/session/session.h"

/* Buffers are cut one after another and a gap is never used again, so each starts as zeros. */
struct slab {
    uint64_t handle;
    uint64_t size;
    uint64_t cut_bytes;
    uint32_t buffer_count;
    enum residency residency;
    int fd;
};

/* Each gives the new asset's handle. `fd` is always taken. */
enum status resource_create_region(struct session *session, int fd, uint64_t *handle,
                                   struct error *error);
enum status resource_create_kernel(struct session *session, struct cached_kernel *kernel,
                                   uint64_t *handle, struct error *error);
/* A kernel step takes the last kernel of its name that was loaded. */
enum status resource_create_pipeline(struct session *session, const char *text, uint64_t *handle,
                                     struct error *error);
enum status resource_create_buffer(struct session *session, uint64_t size, uint64_t *handle,
                                   struct error *error);

/* Refuses a kernel that an open pipeline has. */
enum status resource_check_unused(const struct session *session, uint64_t kernel,
                                  struct error *error);

/* Does nothing if there is no such asset. */
void resource_destroy(struct session *session, enum resource_kind kind, uint64_t handle);

/* Fills in the message that gives the asset to a worker. */
/* The message has its type and handle already. */
void resource_describe(const struct resource *resource, struct message *message,
                       struct wire_fds *fds);

/* NULL unless the handle is one of the session's buffers. */
const struct slab *resource_find_slab(const struct session *session, uint64_t buffer);

bool resource_is_lost(const struct session *session, uint64_t buffer);

/* The worker decides the size of a pipeline's state, since that depends on the frames. A frame
 * that needs a larger slab gets a second one, and the worker drops one of the two when the frame's
 * job ends. The two are told apart by their sizes.
 *
 * This records that the worker has made, moved or dropped such a slab. It takes `fd`. */
enum status resource_move_state(struct session *session, const struct slab_info *moved, int fd,
                                struct error *error);

bool resource_has_state(const struct session *session, uint64_t pipeline);

/* After a worker's death, frees each state slab that no committed frame is in. */
void resources_drop_uncommitted_states(struct session *session);

/* Takes the descriptor, and closes the one that the slab had. */
void slab_move(struct supervisor *supervisor, struct slab *slab, enum residency residency, int fd);

#endif

/* Gives a client its regions, kernels, pipelines and buffers, and takes them away. */
#ifndef DAEMON_WORKER_INTAKE_RESOURCES_H
#define DAEMON_WORKER_INTAKE_RESOURCES_H

#include "daemon/worker/intake/client.h"

/* A client's wait for a program to load. */
struct kernel_wait {
    struct list link;
    struct client *client;
    uint64_t handle;
    bool wants_reply;
};

/* Each does what its message asks, and takes the descriptor that it uses. A region becomes usable
 * when the helper has mapped it. */
enum status resources_map(struct client *client, const struct message *message,
                          struct wire_fds *fds, struct error *error);
enum status resources_open(struct client *client, const struct message *message,
                           struct wire_fds *fds, struct error *error);
enum status resources_allocate(struct client *client, const struct message *message,
                               struct wire_fds *fds, struct error *error);

/* Makes the pipeline's `larger_state`. */
enum status resources_create_state(struct client *client, struct open_pipeline *open, uint64_t size,
                                   struct error *error);

/* If the program is still loading, sets `later`, and adds to those waiting for it. */
enum status resources_load(struct client *client, const struct message *message,
                           const struct wire_fds *fds, bool *later, struct error *error);

/* Whether a job that has been admitted needs the handle in order to be run again. */
bool resources_is_used(const struct resource_table *resources, uint64_t handle,
                       const struct job *job);

/* Forgets a handle of any kind. If that was the last handle of a region or a slab, returns true,
 * and `reply_when_gone` is set on it. */
bool resources_remove(struct client *client, uint64_t handle, bool reply_when_gone);

void resources_remove_all(struct client *client);

#endif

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

/* Each of these does what its message asks, and takes the descriptor that it uses. A region becomes
 * usable when the blocking thread has mapped it. */
enum status resources_map(struct client *client, const struct message *message,
                          struct wire_fds *fds, struct error *error);
enum status resources_open(struct client *client, const struct message *message,
                           struct wire_fds *fds, struct error *error);
enum status resources_allocate(struct client *client, const struct message *message,
                               struct wire_fds *fds, struct error *error);

/* If the program is still loading, this sets `later`, and the client waits for the program. */
enum status resources_load(struct client *client, const struct message *message,
                           const struct wire_fds *fds, bool *later, struct error *error);

/* Whether a job that is held would need the handle if it were run again. */
bool resources_job_needs(const struct resource_table *resources, uint64_t handle,
                         const struct job *job);

/* Forgets a handle of any kind. If that was the last handle of a region or a slab, it returns true,
 * and passes `reply_when_gone` on to the region. */
bool resources_remove(struct client *client, uint64_t handle, bool reply_when_gone);

void resources_remove_all(struct client *client);

#endif

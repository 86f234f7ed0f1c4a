/* What all sessions hold together, and the daemon's limit on host memory. */
#ifndef DAEMON_SUPERVISOR_SESSION_TOTALS_H
#define DAEMON_SUPERVISOR_SESSION_TOTALS_H

#include "daemon/ipc/channel.h"

/* A new worker is sent a session's resources in this order. */
enum resource_kind {
    RESOURCE_REGION,
    RESOURCE_KERNEL,
    RESOURCE_PIPELINE,
    RESOURCE_BUFFER,
    RESOURCE_KINDS
};

struct totals {
    uint64_t handle_serial; /* It counts the handles that have been made, from a random start. */
    uint64_t resource_counts[RESOURCE_KINDS];
    uint64_t resource_bytes[RESOURCE_KINDS];
    uint64_t slab_bytes[SLAB_ON_HOST + 1]; /* The index is an enum residency. */
    uint64_t lent_bytes;                   /* of the slabs on the device */
    uint64_t model_bytes;                  /* of the bundles that are in use */
};

/* Fails if `size` more bytes would take all regions, slabs and models past three quarters of the
 * machine's memory. Pinning and spilling turn these bytes into real pages, which no other limit
 * counts. `noun` names the new thing in the error. */
enum status totals_check_room(const struct totals *totals, const char *noun, uint64_t size,
                              struct error *error);

#endif

/* Copies to and from host memory that is not pinned. The driver would do those on the scheduling
 * thread, so they go through a lane's own pinned buffer, and another thread moves the bytes. */
#ifndef DAEMON_WORKER_RUN_STAGING_H
#define DAEMON_WORKER_RUN_STAGING_H

#include "kernels/backend/backend.h"
#include "proto/bounds.h"

#define STAGING_BYTES MIB

enum direction {
    UPLOAD,
    DOWNLOAD,
};

struct staged_group;

struct staging {
    uint8_t *buffer; /* pinned */
    uint64_t used;
    struct staged_group *open;  /* copies that are not on the lane yet */
    struct staged_group *given; /* to the lane */
};

/* A lane, with the direction of the copies that are being put on it. */
struct route {
    struct backend *backend;
    unsigned lane;
    enum direction direction;
    struct staging *staging;
};

/* The copy may not be on the lane until staging_flush has been called. */
enum status staging_copy(const struct route *route, const struct copy *copy, struct error *error);
enum status staging_flush(const struct route *route, struct error *error);

/* Call this when the lane is idle. */
void staging_reset(struct staging *staging);

#endif

/* The copies between a batch's scratch and the memory of its jobs. */
#ifndef DAEMON_WORKER_RUN_TRANSFER_H
#define DAEMON_WORKER_RUN_TRANSFER_H

#include "daemon/worker/run/batch.h"

enum direction {
    UPLOAD,   /* the inputs that are not used in place, and all jobs that are only a copy */
    DOWNLOAD, /* the results that are not written in place */
};

/* Puts the batch's copies of one direction on a lane. `arena` is its scratch. */
enum status transfer_batch(const struct batch *batch, enum direction direction,
                           struct backend *backend, unsigned lane, uint8_t *arena,
                           struct error *error);

#endif

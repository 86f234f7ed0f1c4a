/* The copies between a batch's scratch and the memory of its jobs. */
#ifndef DAEMON_WORKER_RUN_TRANSFER_H
#define DAEMON_WORKER_RUN_TRANSFER_H

#include "daemon/worker/run/batch.h"

/* Puts the batch's copies of one direction on a lane. `arena` is its scratch.
 *
 * Uploads are the inputs that are not used in place, and all jobs that are only a copy. Downloads
 * are the results that are not written in place. */
enum status transfer_batch(const struct batch *batch, const struct route *route, uint8_t *arena,
                           struct error *error);

#endif

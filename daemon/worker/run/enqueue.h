/* Turns a batch into copies and launches on a lane.
 *
 * All uploads come first. Then each round has one launch for each kind of step in it, which serves
 * all of the batch's jobs. All downloads come last.
 */
#ifndef DAEMON_WORKER_RUN_ENQUEUE_H
#define DAEMON_WORKER_RUN_ENQUEUE_H

#include "daemon/worker/run/batch.h"

/* `arena` has the batch's scratch bytes. It adds the launches to `launch_count`. After a failure,
 * part of the work may be running. */
enum status batch_enqueue(struct batch *batch, struct backend *backend, unsigned lane,
                          uint8_t *arena, uint64_t *launch_count, struct error *error);

#endif

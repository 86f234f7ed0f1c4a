/* Pins regions. The driver stops every launch while it pins, so a large region goes in pieces.
 * Kernels can cross the seams between those, but a copy cannot. */
#ifndef DAEMON_WORKER_MEMORY_PINS_H
#define DAEMON_WORKER_MEMORY_PINS_H

#include "daemon/worker/memory/region.h"

/* Sets the region's `device`. After a failure none of it is pinned. */
enum status pins_make(struct region *region, struct backend *backend, struct error *error);
enum status pins_undo(const struct region *region, struct backend *backend, struct error *error);

/* A copy of which one side lies in `region`, cut at its seams. */
enum status pins_copy(const struct region *region, struct backend *backend, unsigned lane,
                      const struct copy *copy, struct error *error);

#endif

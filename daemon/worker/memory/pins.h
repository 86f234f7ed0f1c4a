/* Pins regions. The driver stops every launch while it pins, so a large region goes in pieces.
 * Kernels can cross the boundaries between pieces, but a copy cannot. */
#ifndef DAEMON_WORKER_MEMORY_PINS_H
#define DAEMON_WORKER_MEMORY_PINS_H

#include "daemon/worker/memory/region.h"

/* Each call does one piece. After the last, the first sets the region's `device`, and the second
 * clears it. If the first fails, none of the region is pinned. */
enum status pins_make_next(struct region *region, struct backend *backend, struct error *error);
enum status pins_undo_next(struct region *region, struct backend *backend, struct error *error);

/* Starts a copy to or from `region`, and cuts it at those boundaries. */
enum status pins_copy(const struct region *region, struct backend *backend, unsigned lane,
                      const struct copy *copy, struct error *error);

#endif

/* What an item's results turn out to be, in a pipeline whose results vary. A gate may make a result
 * null, and a file that `encode` makes has a size of its own.
 *
 * Such a job is staged, and holds one item at a time. Its `parts` have that item's outcome. */
#ifndef DAEMON_WORKER_RUN_OUTCOMES_H
#define DAEMON_WORKER_RUN_OUTCOMES_H

#include "daemon/worker/run/job.h"

/* Refuses a job whose client could not tell what its results are. Its outputs are bound. */
enum status outcomes_check_job(const struct job *job, struct error *error);

/* Reads the item's gates among the first `node_count` nodes of its plan. Every batch that has run
 * those nodes has ended. */
void outcomes_read_gates(struct job *job, const struct plan *plan, unsigned node_count);

/* Writes the layouts of an item that has ended well. */
void outcomes_end_item(struct job *job, uint32_t item);

#endif

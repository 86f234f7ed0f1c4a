/* Decides which of a job's inputs and results are used where they lie, and which are copied through
 * scratch. That settles the memory that the job needs, and so its lane class. */
#ifndef DAEMON_WORKER_RUN_PLACEMENT_H
#define DAEMON_WORKER_RUN_PLACEMENT_H

#include "daemon/worker/run/job.h"

/* The job has its plans and its references. */
void placement_decide(struct job *job);

/* Makes a job that is never run, to learn what one item with that plan would need if it lay packed
 * in pinned regions. It owns nothing. */
void placement_dry_run(struct job *job, struct memory_ref refs[JOB_REFS_MAX],
                       struct open_pipeline *open, struct plan *plan, uint64_t length);

#endif

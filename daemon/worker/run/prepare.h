/* Turns a ring entry into a job. */
#ifndef DAEMON_WORKER_RUN_PREPARE_H
#define DAEMON_WORKER_RUN_PREPARE_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"

/* Checks a private copy of an entry against what its client owns. It leaves the job's `ring` and
 * `slot` alone. After a success the caller calls job_hold or job_free_owned. After a failure the
 * job owns nothing, and keeps only its kind, flags, item count and open pipeline, which may be
 * NULL. */
enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources, struct error *error);

#endif

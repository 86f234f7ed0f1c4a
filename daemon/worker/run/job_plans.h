/* Finds the plans for a job, from the shape of its input and its parameters. */
#ifndef DAEMON_WORKER_RUN_JOB_PLANS_H
#define DAEMON_WORKER_RUN_JOB_PLANS_H

#include "daemon/worker/run/job.h"
#include "proto/extension.h"

/* A job, and also all of a ring's jobs together, may hold about this much in plans for single
 * items. */
#define ITEM_PLAN_BYTES_MAX (32 * MIB)

/* `length` is the size of one item's input span. Sets the job's `plan`, its `length` and any
 * `item_plans`. The job owns those also after a failure. */
enum status job_plans_find(struct job *job, const struct ring_job *entry,
                           const struct extension *extension, uint64_t length, struct error *error);

/* The same for an input whose shape is known. It leaves the job's length alone. */
enum status job_plans_get(struct job *job, const struct shape *input,
                          const struct extension *extension, struct error *error);

#endif

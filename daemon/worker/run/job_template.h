/* A pipeline's pictures mostly have one size and layout, and differ only in where they lie. So a
 * pipeline keeps its last job as a template, and a job like that one is a copy of it.
 *
 * Such a job's handles, ranges and overlaps are checked afresh. The general path in prepare.c would
 * make the same job from the ring entry, and only that path reports errors. */
#ifndef DAEMON_WORKER_RUN_JOB_TEMPLATE_H
#define DAEMON_WORKER_RUN_JOB_TEMPLATE_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"

/* Makes a job that has just been prepared its pipeline's template, if it can serve as one. */
void job_template_keep(const struct job *job, const struct ring_job *entry);

/* Fills in the job's plan, memory and placement. It returns false, having taken nothing, if the job
 * is not like its pipeline's template. */
bool job_template_apply(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources);

/* `kept` may be NULL. */
void job_template_free(struct job_template *kept);

#endif

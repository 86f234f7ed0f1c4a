/* A job that launches a user's kernel as it is, with a grid, a block and arguments. */
#ifndef DAEMON_WORKER_RUN_LAUNCH_H
#define DAEMON_WORKER_RUN_LAUNCH_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"

/* Copies the job's launch block out of its region, and checks it against the kernel's parameters
 * and what the client owns. The job may own memory afterwards even if this fails. */
enum status launch_prepare(struct job *job, const struct ring_job *entry, struct program *program,
                           const struct resource_table *resources, struct error *error);

/* Checks that this GPU takes the job's block and shared memory. The kernel has loaded. */
enum status launch_check_shape(const struct job *job, struct error *error);

/* The job's slabs are on the device. */
enum status launch_enqueue(const struct job *job, struct backend *backend, unsigned lane,
                           struct error *error);

#endif

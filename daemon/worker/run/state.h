/* What a stateful pipeline keeps from frame to frame. It lies in a slab, so it spills and outlives
 * the worker as a buffer does. There are two copies: a job reads one and writes the other, and the
 * journal says which counts, so the state moves on exactly when the job commits. */
#ifndef DAEMON_WORKER_RUN_STATE_H
#define DAEMON_WORKER_RUN_STATE_H

#include "daemon/worker/intake/client.h"

/* For a job that has been prepared: gives it its pipeline's slab, made or grown as it needs. */
enum status state_attach(struct job *job, struct error *error);

/* Just before a job that has succeeded commits. */
void state_keep(const struct job *job);

/* After the job has committed: keeps its larger slab if it succeeded, and the old one if not. */
void state_settle(struct open_pipeline *open, bool succeeded);

/* Fails, once, if the supervisor has refused the job's slab for the user's quota. */
enum status state_check_granted(const struct job *job, struct error *error);

#endif

/* Writes jobs' results to their rings, and commits them. */
#ifndef DAEMON_WORKER_RUN_RESULTS_H
#define DAEMON_WORKER_RUN_RESULTS_H

#include "daemon/worker/intake/client.h"

static inline bool job_is_piece(const struct job *job)
{
    return (job->flags & RING_PIECE_FLAGS) && job->pipeline &&
           job->pipeline->pipeline.partial_words && !job->pipeline->pipeline.keeps_state;
}

/* For a job that was taken and not admitted. */
void result_refuse(struct job *job, const struct error *error);

/* For one that was admitted: its result is `error` unless that is NULL. Releases the job. */
void result_commit(struct job *job, const uint64_t *partial, const struct error *error);

#endif

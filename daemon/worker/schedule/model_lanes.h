/* Starts loads, trials, batches and unloads on the models' lanes. A model has at most one lane at a
 * time, so the jobs that arrive during its batch make up its next. */
#ifndef DAEMON_WORKER_SCHEDULE_MODEL_LANES_H
#define DAEMON_WORKER_SCHEDULE_MODEL_LANES_H

#include "daemon/worker/schedule/ready.h"

/* Whether the next call may have anything to do. */
static inline bool model_lanes_are_due(const struct scheduler *scheduler, uint64_t now_ns)
{
    const struct models *models = &scheduler->models;

    return models->have_changed || (models->due_ns && now_ns >= models->due_ns) ||
           (scheduler->memory.is_short && scheduler->memory.held_by[ROLE_MODEL]);
}

/* A batch may have `jobs_max` jobs. With 1, only one batch starts. Returns whether any did. */
bool model_lanes_dispatch(struct scheduler *scheduler, uint32_t jobs_max, struct pass *pass);

/* No model is left by now. */
void model_lanes_stop(struct scheduler *scheduler);

#endif

/* The jobs that wait for models. They are all in one queue, so a client's share covers all models.
 */
#ifndef DAEMON_WORKER_SCHEDULE_MODEL_QUEUE_H
#define DAEMON_WORKER_SCHEDULE_MODEL_QUEUE_H

#include "daemon/worker/schedule/lanes.h"

static inline const struct model_call *job_model_call(const struct job *job)
{
    return phases_next_engine_node(job)->call;
}

static inline struct model *job_model(const struct job *job)
{
    return job->pipeline.open->models[job_model_call(job)->model];
}

static inline struct queue *model_queue(struct scheduler *scheduler)
{
    return &scheduler->classes[LANE_MODEL].queue;
}

/* Makes it the turn of the first job that suits, and returns that job or NULL. A client with no
 * such job is parked, and the caller unparks those when it has finished. */
struct job *model_queue_find(struct scheduler *scheduler,
                             bool (*suits)(const struct job *job, const void *context),
                             const void *context);

/* Fails every job that waits for the model. */
void model_queue_fail(struct scheduler *scheduler, const struct model *model,
                      const struct error *error);

/* Frees the scratch of the waiting jobs other than `spared`, which start again later. */
void model_queue_restart(struct scheduler *scheduler, const struct job *spared, uint64_t now_ns);

#endif

#include "daemon/worker/schedule/model_queue.h"

#include "daemon/worker/schedule/finish.h"

struct job *model_queue_find(struct scheduler *scheduler,
                             bool (*suits)(const struct job *job, const void *context),
                             const void *context)
{
    struct queue *queue = model_queue(scheduler);

    for (struct job *job; (job = queue_peek(queue)); queue_park(queue)) {
        if (suits(job, context))
            return job;
        for (; job->next; job = job->next) {
            if (suits(job->next, context)) {
                queue_bring_forward(queue, job);
                return queue->current->first;
            }
        }
    }
    return NULL;
}

static bool needs_model(const struct job *job, const void *model)
{
    return job_model(job) == model;
}

void model_queue_fail(struct scheduler *scheduler, const struct model *model,
                      const struct error *error)
{
    for (struct job *job; (job = model_queue_find(scheduler, needs_model, model));) {
        queue_pop(model_queue(scheduler));
        finish_abandon(scheduler, job, error);
    }
    queue_unpark_all(model_queue(scheduler));
}

/* A later frame of a stack has changed its pipeline's state in place. */
static bool may_restart(const struct job *job, const void *spared)
{
    return job != spared && !(job_keeps_state(job) && job->parts->next_item);
}

void model_queue_restart(struct scheduler *scheduler, const struct job *spared, uint64_t now_ns)
{
    for (struct job *job; (job = model_queue_find(scheduler, may_restart, spared));) {
        queue_pop(model_queue(scheduler));
        finish_start_again(scheduler, job, now_ns);
    }
    queue_unpark_all(model_queue(scheduler));
}

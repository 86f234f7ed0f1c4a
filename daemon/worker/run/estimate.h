/* A job's cost is the device time that it is expected to take, in nanoseconds. Each step gives its
 * work and its usual speed, and the pipeline's corrections do the rest. */
#ifndef DAEMON_WORKER_RUN_ESTIMATE_H
#define DAEMON_WORKER_RUN_ESTIMATE_H

#include "daemon/worker/run/job.h"

/* What the estimates know of the device. */
struct estimator {
    bool is_gpu;
    float step_scale; /* from a step's own figure in picoseconds, to nanoseconds on this device */
    float copy_ns;    /* for a byte */
    uint64_t item_min_ns; /* Each item costs an op, however small it is. */
};

static inline struct estimator estimator_of(const struct backend *backend)
{
    const float copy_ns = backend->tuning.copy_ps / 1000;

    return (struct estimator){.is_gpu = backend->info.backend == BACKEND_CUDA,
                              .step_scale = backend->tuning.slowness / 1000,
                              .copy_ns = copy_ns,
                              .item_min_ns = (uint64_t)(4 * KIB * copy_ns)};
}

/* In these, `length` is the size of one item's input, or of a piece of it. A user's kernel counts
 * as nothing here, and is charged once it has run. */
static inline float estimate_node(const struct estimator *estimator, const struct job *job,
                                  const struct plan_node *node, uint64_t length)
{
    const struct step_speed *speed = &node->kind->speed;

    return (float)(int64_t)(node->follows_length ? length : node->work) *
           (estimator->is_gpu ? speed->gpu_ps : speed->cpu_ps) * estimator->step_scale *
           job->corrections->factors[node->round];
}

static inline float estimate_copies(const struct estimator *estimator, const struct job *job,
                                    uint64_t bytes)
{
    return (float)(int64_t)bytes * estimator->copy_ns *
           job->corrections->factors[CORRECTION_OF_COPIES];
}

static inline float estimate_steps(const struct estimator *estimator, const struct job *job,
                                   const struct plan *plan, uint64_t length)
{
    float ns = 0;

    for (unsigned i = 0; i < plan->node_count; i++)
        ns += estimate_node(estimator, job, &plan->nodes[i], length);
    return ns;
}

/* These two give the cost of one whole item. */
static inline uint64_t estimate_with_copies(const struct estimator *estimator,
                                            const struct job *job, float steps_ns)
{
    return max_u64(
        (uint64_t)(int64_t)(steps_ns + estimate_copies(estimator, job, job->moved_bytes)),
        estimator->item_min_ns);
}

static inline uint64_t estimate_item(const struct estimator *estimator, const struct job *job,
                                     const struct plan *plan)
{
    return estimate_with_copies(estimator, job, estimate_steps(estimator, job, plan, job->length));
}

/* The most that the steps of any one of the job's items cost. */
float estimate_slowest_steps(const struct estimator *estimator, const struct job *job);

/* Work that has proved quick costs less, but a batch gets no more of it, because the next input may
 * not be quick. This lowers a limit on a batch's cost to match. */
uint64_t estimate_cautious_limit(const struct estimator *estimator, const struct job *job,
                                 const struct plan *plan, uint64_t limit_ns);

#endif

#include "daemon/worker/schedule/route.h"

enum lane_class route_choose_engine(const struct scheduler *scheduler, const struct job *job,
                                    unsigned first, uint64_t now_ns)
{
    for (; first < LANE_CLASSES - 1; first++) {
        const struct scheduled_engine *engine = &scheduler->engines[first - LANE_ENGINE];

        if (now_ns >= engine->retry_ns &&
            engine->kind->takes(scheduler->setup.backend, &engine->settings, &job->pipeline.image))
            break;
    }
    return (enum lane_class)first;
}

enum lane_class route_choose_first_class(const struct scheduler *scheduler, const struct job *job,
                                         uint64_t now_ns)
{
    if (job->plan->pipeline->decodes)
        return route_choose_engine(scheduler, job, LANE_ENGINE, now_ns);
    return job->plan->pipeline->kernel_steps ? LANE_USER : LANE_HEAVY;
}

enum lane_class route_choose_class(const struct scheduler *scheduler, const struct job *job,
                                   uint64_t now_ns)
{
    const struct plan_node *node = phases_next_engine_node(job);

    if (node && node->kind->encodes)
        return LANE_ENGINE + ENGINE_COUNT - 1;
    if (node)
        return node->call ? LANE_MODEL : route_choose_engine(scheduler, job, LANE_ENGINE, now_ns);
    return phases_next_is_kernel(job) ? LANE_USER : LANE_HEAVY;
}

void route_to(struct scheduler *scheduler, struct job *job, enum lane_class lane_class,
              uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane_class];

    scheduler_move_job(scheduler, job, lane_class);
    scheduler->models.have_changed |= lane_class == LANE_MODEL;
    if (job->parts)
        job->parts->queued = true;
    if (!job_holds_memory(job)) {
        scheduler_enqueue(scheduler, job, now_ns);
    } else if (job_is_staged(job)) {
        job->timing.queued_ns = now_ns;
        pace_release(&class->pace, job_client_queue(job));
        queue_push_holder(&class->queue, job_client_queue(job), job);
    } else {
        queue_push_front(&class->queue, job_client_queue(job), job);
    }
}

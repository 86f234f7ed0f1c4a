/* Moves work from the head of a queue into a lane's batch, and back again. */
#ifndef DAEMON_WORKER_SCHEDULE_TAKE_H
#define DAEMON_WORKER_SCHEDULE_TAKE_H

#include "daemon/worker/schedule/lanes.h"

static inline uint32_t job_items_left(const struct job *job)
{
    return job->item_count - (job->parts ? job->parts->next_item : 0);
}

/* The bytes of its present item that earlier pieces have taken. */
static inline uint64_t job_item_offset(const struct job *job)
{
    return job->parts ? job->parts->next_offset : 0;
}

/* Each item costs an op however small it is, so it counts as it would in a job of its own. */
static inline uint64_t slice_work_kib(const struct slice *slice)
{
    return max_u64(work_kib(slice->moved_bytes, slice->scratch_bytes),
                   (uint64_t)slice->item_count * JOB_KIB_MIN);
}

/* Adds a slice of the job whose turn it is, and returns its work in KiB. */
__attribute__((always_inline)) static inline uint64_t
take_slice(struct scheduler *scheduler, struct lane *lane, struct slice slice)
{
    const uint64_t kib = slice_work_kib(&slice);
    struct job *job = slice.job;

    queue_charge(&scheduler->classes[lane->lane_class].queue, kib, job->cost_factor);
    if (job->memory.uses_device)
        memory_claim(&scheduler->memory, job_account(job), &job->memory, slice.scratch_bytes);
    batch_add(&lane->batch, slice);
    return kib;
}

/* The calls below are for the job whose turn it is. Each returns false if the job is still in the
 * queue, with more to come. A job fails if there is no memory to keep track of its parts. */

/* Takes `piece` bytes of the job's present item, or if that is 0, `items` whole items. */
bool take_part(struct scheduler *scheduler, struct lane *lane, struct job *job, uint32_t items,
               uint64_t piece, uint64_t now_ns);

/* Takes at most that many whole items. */
__attribute__((always_inline)) static inline bool take_items(struct scheduler *scheduler,
                                                             struct lane *lane, struct job *job,
                                                             uint32_t items, uint64_t now_ns)
{
    struct class_state *class = &scheduler->classes[lane->lane_class];
    const struct client_queue *client = class->queue.current;

    if (job->parts || (job->item_count > 1 && (items < job->item_count || job_has_item_plans(job) ||
                                               job_keeps_state(job))))
        return take_part(scheduler, lane, job, items, 0, now_ns);

    const uint64_t kib = take_slice(scheduler, lane, slice_of_items(job, job->plan, 0, items));
    queue_pop(&class->queue);
    pace_started(&class->pace, &class->queue, client, job, kib, now_ns);
    return true;
}

/* Puts a batch's jobs back as they were, with the first of them first in the queue. */
void take_back(struct scheduler *scheduler, struct lane *lane);

#endif

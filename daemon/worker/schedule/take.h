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

/* Adds a slice of the job whose turn it is. */
__attribute__((always_inline)) static inline void take_slice(struct scheduler *scheduler,
                                                             struct lane *lane, struct slice slice)
{
    struct job *job = slice.job;

    queue_charge(&scheduler->classes[lane->lane_class].queue, slice.cost_ns, job->cost_factor);
    if (job->memory.uses_device)
        memory_claim(&scheduler->memory, job_account(job), &job->memory, slice.scratch_bytes);
    batch_add(&lane->batch, slice);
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

    take_slice(scheduler, lane, slice_of_items(job, job->plan, 0, items, job->cost_ns));
    queue_pop(&class->queue);
    pace_started(&class->pace, client, job, items * job->cost_ns, now_ns);
    return true;
}

/* Small jobs come in runs, which this takes in a third of the time that take_items would. `last` is
 * the direct job that was added last. It takes at most `most` that follow it in the same turn. */
void take_followers(struct scheduler *scheduler, struct lane *lane, const struct job *last,
                    uint32_t most, struct batch_limits limits, uint64_t now_ns);

/* Gives the job its `parts`. If memory runs out, it fails the job and returns false. */
bool take_make_parts(struct scheduler *scheduler, struct job *job);

/* Makes the next cut of the job's long item the lane's whole batch. */
void take_cut(struct scheduler *scheduler, struct lane *lane, struct job *job, uint64_t now_ns);

/* Adds the whole of the job's next stage to a batch that has only stages. */
void take_stage(struct scheduler *scheduler, struct lane *lane, struct job *job, uint64_t now_ns);

/* Puts a batch's jobs back as they were, with the first of them first in the queue. */
void take_back(struct scheduler *scheduler, struct lane *lane);

#endif

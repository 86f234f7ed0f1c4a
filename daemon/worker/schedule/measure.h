/* Now and then, times a batch that has only one pipeline's jobs, and corrects that pipeline's
 * estimates. Where lanes compete, such a batch has the heavy lanes to itself. */
#ifndef DAEMON_WORKER_SCHEDULE_MEASURE_H
#define DAEMON_WORKER_SCHEDULE_MEASURE_H

#include "daemon/worker/schedule/lanes.h"

/* Whether a batch of that class could be timed now. A user's kernel or a model would spoil the
 * figure, and on a GPU a light batch is too short. */
static inline bool measure_is_possible(const struct scheduler *scheduler,
                                       enum lane_class lane_class)
{
    if (!scheduler->setup.backend->tuning.lanes_compete)
        return lane_class != LANE_USER;
    return lane_class == LANE_HEAVY && !scheduler->classes[LANE_USER].busy_lanes &&
           !scheduler->busy_model_lanes;
}

/* Decides whether a batch that starts with this job is timed. It returns false if the batch must
 * wait for the other lanes. */
bool measure_begin(struct scheduler *scheduler, struct lane *lane, const struct job *job);

/* Whether the job may join a batch that could be timed. */
static inline bool measure_admits(const struct lane *lane, const struct job *job)
{
    return lane->measured ? job->corrections == lane->measured : !job->corrections->is_due;
}

/* Call this when a batch has run, and before any of its jobs ends. */
enum status measure_end(struct scheduler *scheduler, struct lane *lane, uint64_t used_ns,
                        struct error *error);

#endif

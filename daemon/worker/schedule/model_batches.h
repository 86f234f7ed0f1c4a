/* Makes a model's batch of all clients' jobs, and sends each job on when the batch has ended. */
#ifndef DAEMON_WORKER_SCHEDULE_MODEL_BATCHES_H
#define DAEMON_WORKER_SCHEDULE_MODEL_BATCHES_H

#include "daemon/worker/schedule/lanes.h"

/* Starts with the job whose turn it is. The lane has its model and its allowance by now. */
void model_batch_fill(struct scheduler *scheduler, struct model_lane *lane, uint32_t jobs_max,
                      uint64_t now_ns);

/* Whether every job of a running batch must stop. Each that must gets its cause here. */
bool model_batch_is_unwanted(const struct scheduler *scheduler, const struct model_lane *lane,
                             uint64_t now_ns);

/* If the batch has failed, its jobs are tried again in smaller ones. */
void model_batch_finish(struct scheduler *scheduler, struct model_lane *lane, uint64_t now_ns);

#endif

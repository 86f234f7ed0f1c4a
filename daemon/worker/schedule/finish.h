/* Ends the jobs that the scheduler has admitted. */
#ifndef DAEMON_WORKER_SCHEDULE_FINISH_H
#define DAEMON_WORKER_SCHEDULE_FINISH_H

#include "daemon/worker/schedule/lanes.h"

/* Fails a job that has been taken out of its queue: now, or when its running slices have ended. */
void finish_abandon(struct scheduler *scheduler, struct job *job, const struct error *error);

/* Fails if the client has cancelled the job. */
enum status finish_check_cancelled(const struct job *job, struct error *error);

/* Fails if a job that has more to do must stop. `running_ns` is its time so far in a batch that has
 * not ended. */
enum status finish_check_may_go_on(const struct scheduler *scheduler, const struct job *job,
                                   uint64_t running_ns, struct error *error);

/* Call this when a job's batch on an engine has ended. `error` may be NULL. It ends the job and
 * returns false if that has failed or must stop. Otherwise the caller queues the job again. */
bool finish_engine_work(struct scheduler *scheduler, struct job *job, const struct error *error,
                        uint64_t used_ns);

/* These queue a staged job that is in no queue and in no batch. The first moves it past its
 * engine's node. The second frees its scratch, so that the items which it held start from the
 * beginning. */
void finish_engine_node(struct scheduler *scheduler, struct job *job, uint64_t now_ns);
void finish_start_again(struct scheduler *scheduler, struct job *job, uint64_t now_ns);

/* Writes the records of a batch that has run, which a light one does not need. It returns true if
 * it has put more work on the lane, which must be done before the next call. */
bool finish_store_records(struct scheduler *scheduler, struct lane *lane);

/* Ends the batch's jobs, or lets them go on. `used_ns` is the device time that it took. */
void finish_batch(struct scheduler *scheduler, struct lane *lane, uint64_t used_ns,
                  uint64_t now_ns);

/* Call this when a call to the device has failed. It fails too if the cause is a fault that has
 * lost the device, so that the first failure is not blamed on its caller. */
enum status finish_check_device(struct scheduler *scheduler, struct error *error);

#endif

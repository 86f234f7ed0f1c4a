/* Gives each batch a time limit, and lists it in the inflight table while it runs. */
#ifndef DAEMON_WORKER_SCHEDULE_TIME_LIMITS_H
#define DAEMON_WORKER_SCHEDULE_TIME_LIMITS_H

#include "daemon/worker/schedule/lanes.h"

/* Call the first before any of the lane's batch goes to the device, and the second after all of its
 * jobs have committed. */
void time_limits_begin(struct scheduler *scheduler, unsigned index, uint64_t now_ns);
void time_limits_end(struct scheduler *scheduler, unsigned index);

/* An engine's batch cannot be cut into slices, so it is checked this often while it runs. */
#define ENGINE_CHECK_NS (10 * NS_PER_MS)

/* An engine whose work should cost this much has hung after the time that this gives. */
uint64_t time_limits_of_engine(const struct scheduler *scheduler, uint64_t cost_ns);

/* These begin and check the batch of an engine's lane. `index` is its place in the inflight table.
 */
void time_limits_begin_engine(struct scheduler *scheduler, unsigned index, struct job *const *jobs,
                              uint32_t count, struct engine_times *times, uint64_t now_ns);
enum status time_limits_check_engine(struct scheduler *scheduler, unsigned index,
                                     const char *engine, struct engine_times *times,
                                     uint64_t now_ns, struct error *error);

/* Call this when a lane is found busy. It fails if the batch is past its limit. */
enum status time_limits_check(struct scheduler *scheduler, unsigned index, uint64_t now_ns,
                              struct error *error);

/* When the next limit runs out, or NEVER_NS. */
uint64_t time_limits_next_ns(const struct scheduler *scheduler);

#endif

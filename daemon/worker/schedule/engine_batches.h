/* Fills the engines' lanes with batches, and collects them. As on the backend's lanes, an idle lane
 * takes the waiting jobs without waiting for more to be submitted, and clients get equal shares of
 * each engine's time. */
#ifndef DAEMON_WORKER_SCHEDULE_ENGINE_BATCHES_H
#define DAEMON_WORKER_SCHEDULE_ENGINE_BATCHES_H

#include "daemon/worker/schedule/ready.h"

/* Starts one batch of at most `jobs_max` in an engine's class. The batch is empty if it only starts
 * another lane. Returns whether a batch started. */
bool engine_batches_start(struct scheduler *scheduler, enum lane_class lane_class,
                          uint32_t jobs_max, struct pass *pass);

/* This fails as scheduler_collect does. */
enum status engine_batches_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                   struct error *error);

/* When that must next be called, even if no batch ends; or NEVER_NS. */
uint64_t engine_batches_next_ns(const struct scheduler *scheduler);

#endif

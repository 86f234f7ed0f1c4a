/* Watches the tasks on the models' lanes, and takes in what each has done. */
#ifndef DAEMON_WORKER_SCHEDULE_MODEL_RESULTS_H
#define DAEMON_WORKER_SCHEDULE_MODEL_RESULTS_H

#include "daemon/worker/schedule/lanes.h"

/* This fails as scheduler_collect does. */
enum status model_results_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                  struct error *error);

/* When the models next need the scheduler, even if no task ends; or NEVER_NS. */
uint64_t model_results_next_ns(const struct scheduler *scheduler);

#endif

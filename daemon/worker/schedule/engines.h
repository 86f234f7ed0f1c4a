/* Opens each engine when it first has a job, and closes it at the end. */
#ifndef DAEMON_WORKER_SCHEDULE_ENGINES_H
#define DAEMON_WORKER_SCHEDULE_ENGINES_H

#include "daemon/worker/schedule/lanes.h"

void engines_start(struct scheduler *scheduler);

/* No lane is busy by now, and no engine is opening. */
void engines_stop(struct scheduler *scheduler);

/* Gives the opening to the blocking thread, unless that has it already. */
void engines_open(struct scheduler *scheduler, struct scheduled_engine *engine);
bool engines_are_opening(const struct scheduler *scheduler);

/* The `run` of such a task, and what to call when it is done. A failure of the second means that
 * the device is lost. */
bool engines_do_open(struct task *task, struct backend *backend);
enum status engines_opened(struct scheduler *scheduler, struct task *task, uint64_t now_ns,
                           struct error *error);

/* Takes the job whose turn it is from an engine that cannot run it now. It goes to a later engine,
 * and if there is none, it fails with that cause. */
void engines_pass_on(struct scheduler *scheduler, struct job *job, const struct error *cause,
                     uint64_t now_ns);

#endif

/* Opens each engine when it first has a job, decides when its lanes start, and closes it at the
 * end. */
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

enum lane_use {
    USE_RUN,
    USE_START, /* The lane gets an empty batch, and the jobs wait for the first free lane. */
    USE_START_AND_RUN,
};

/* Returns an idle lane of an open engine and sets `use`, or returns NULL if the jobs must wait.
 *
 * Lanes start one at a time, because nvJPEG starts them under one lock, and on a busy GPU each
 * takes seconds. A lane gets jobs with its start only if no other lane has started. */
struct engine_lane *engines_choose_lane(struct scheduled_engine *engine, uint64_t now_ns,
                                        enum lane_use *use);

/* Logs the cause, and delays the next start. Jobs use the lanes that have already started. */
void engines_report_failed_start(struct scheduled_engine *engine, const struct error *cause,
                                 uint64_t now_ns);

/* Takes the job whose turn it is from an engine that cannot run it now. It goes to a later engine,
 * and if there is none, it fails with that cause. */
void engines_pass_on(struct scheduler *scheduler, struct job *job, const struct error *cause,
                     uint64_t now_ns);

#endif

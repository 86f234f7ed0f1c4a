/* Decides what a worker's death means for the jobs that were on the device. docs/recovery.md has
 * the rules. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_TRIAGE_H
#define DAEMON_SUPERVISOR_RECOVERY_TRIAGE_H

#include "daemon/ipc/inflight.h"

struct supervisor;

enum death_kind {
    DEATH_KILLED,  /* from outside, which is a job's doing only if memory ran out */
    DEATH_CRASH,   /* on the host */
    DEATH_FAULT,   /* on the device */
    DEATH_OVERDUE, /* the worker found the docket's overdue_lane past its limit */
    DEATH_STALLED, /* the watchdog found the worker past all of them */
};

struct death {
    enum death_kind kind;
    char cause[MESSAGE_BYTES];
    const struct inflight_table *inflight;
};

/* Fails the jobs that must not run again, marks the suspects, and readies every session for the
 * next worker. Returns whether any job may have been the cause. */
bool triage_death(struct supervisor *supervisor, const struct death *death);

#endif

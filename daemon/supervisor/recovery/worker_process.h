/* The process of the present worker. A module that finds the worker unusable kills it here. The
 * worker manager then sees the process end, and replaces it. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_WORKER_PROCESS_H
#define DAEMON_SUPERVISOR_RECOVERY_WORKER_PROCESS_H

#include "daemon/supervisor/session/child.h"

#include <stdbool.h>

struct worker_process {
    struct child *child; /* It is NULL between two workers. */
    uint64_t started_ns;
    bool was_ready; /* The worker has reported that it can run jobs. */
    bool being_killed;
    char start_failure[MESSAGE_BYTES]; /* This is why it cannot start, if it has reported that. */
};

/* Logs the cause and kills the worker, unless there is none or it is being killed already. */
void worker_process_kill(struct worker_process *worker, const char *cause);

#endif

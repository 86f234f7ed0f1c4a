/* Whether the daemon is stopping. Any module that meets a fatal error stops the daemon through this
 * one, and does not need to know what must be closed. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_LIFECYCLE_H
#define DAEMON_SUPERVISOR_RECOVERY_LIFECYCLE_H

#include <stdbool.h>

struct lifecycle {
    bool draining; /* The daemon takes no new work, and will stop when the old work is done. */
    bool stopping; /* Everything has been told to close, so the event loop will soon end. */
    int exit_code;
    /* This closes everything that keeps the event loop running. It is called once. */
    void (*on_stop)(struct lifecycle *lifecycle, const char *cause);
};

/* Stops the daemon, unless it is stopping already. If `cause` is not NULL, it is logged as an error
 * and the daemon exits with a failure. */
void lifecycle_stop(struct lifecycle *lifecycle, const char *cause);

#endif

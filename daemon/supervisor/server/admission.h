/* Decides whether there is room for a new connection. One that is over a limit becomes a guest,
 * so that anyone can ask a full daemon for its status. Guests are charged to nobody, and come out
 * of the daemon's reserve of descriptors. */
#ifndef DAEMON_SUPERVISOR_SERVER_ADMISSION_H
#define DAEMON_SUPERVISOR_SERVER_ADMISSION_H

#include "daemon/supervisor/commands/caller.h"

/* Charges the user for a caller that is in the context's list, or else sets its `refusal`. */
void admission_enter(struct caller *caller);
void admission_leave(struct caller *caller);

/* Returns the guest that must go because there are too many, or NULL. It is the oldest guest of the
 * user who has the most. */
struct caller *admission_find_surplus(const struct command_context *context);

#endif

/* The server's way into the commands. It adds and removes callers, and passes on their lines. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_DISPATCH_H
#define DAEMON_SUPERVISOR_COMMANDS_DISPATCH_H

#include "daemon/supervisor/commands/caller.h"

/* `caller` must be zero, apart from the fields that the server sets. */
void dispatch_add_caller(struct caller *caller);

/* Abandons the caller's request, if there is one, and closes its sessions. */
void dispatch_remove_caller(struct caller *caller);

/* Checks a request and runs its command. The reply may be sent before this returns, or later. Do
 * not pass another line while the caller's reply is pending. */
void dispatch_line(struct caller *caller, const char *line, size_t length);

#endif

/* Closes a socket on which descriptors have been sent.
 *
 * Until a client reads them or closes its end, the kernel counts those descriptors against the
 * daemon's limit. Past that limit the supervisor could send none, even to a new worker. So a socket
 * with unread data stays open, and its user goes on paying for it. */
#ifndef DAEMON_SUPERVISOR_SERVER_LINGER_H
#define DAEMON_SUPERVISOR_SERVER_LINGER_H

#include "daemon/supervisor/commands/caller.h"

/* Takes `fd`. The client sees the end of the stream at once, even if the socket must stay. */
void linger_close(const struct command_context *context, struct user *user, int fd);

#endif

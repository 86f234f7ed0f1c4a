/* The control protocol's requests. docs/protocol.md describes each. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_COMMANDS_H
#define DAEMON_SUPERVISOR_COMMANDS_COMMANDS_H

#include "daemon/supervisor/server/connection.h"

/* Answers a line, now or later. */
void commands_handle(struct connection *connection, const char *line, size_t length);

/* The `changed` of a connection's session. */
void commands_on_changed(struct session_owner *owner, uint64_t handle, const struct error *error);

#endif

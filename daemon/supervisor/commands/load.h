/* The `load` command, which gives a connection a user's kernel. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_LOAD_H
#define DAEMON_SUPERVISOR_COMMANDS_LOAD_H

#include "daemon/supervisor/server/connection.h"

#define LOAD_KEYS "source", "data", "function", "options", "headers"

/* If this succeeds, the request is answered, now or later. */
enum status load_start(struct connection *connection, const cJSON *request, struct error *error);

#endif

#ifndef DAEMON_SUPERVISOR_COMMANDS_CLIENTS_H
#define DAEMON_SUPERVISOR_COMMANDS_CLIENTS_H

#include "daemon/supervisor/server/connection.h"

/* The result of `clients`: those that the asker may see. NULL if memory runs out. */
cJSON *clients_list(const struct connection *asker);

#endif

#ifndef DAEMON_SUPERVISOR_ROSTER_H
#define DAEMON_SUPERVISOR_ROSTER_H

#include "daemon/supervisor/connection.h"

/* The result of `clients`: those that the asker may see. NULL if memory runs out. */
cJSON *roster_list(const struct connection *asker);

#endif

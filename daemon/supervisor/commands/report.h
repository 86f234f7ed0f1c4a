/* The daemon's figures as JSON, for the `status` and `capacity` commands. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_REPORT_H
#define DAEMON_SUPERVISOR_COMMANDS_REPORT_H

#include "daemon/supervisor/commands/caller.h"

/* Makes the result of `status`, or returns NULL if memory runs out. */
cJSON *report_status(const struct caller *asker);

/* Adds the fields of the result of `capacity`. It returns false if memory runs out. */
bool report_capacity(cJSON *result, const struct worker_manager *manager,
                     const struct capacity *capacity);

#endif

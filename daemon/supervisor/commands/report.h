#ifndef DAEMON_SUPERVISOR_COMMANDS_REPORT_H
#define DAEMON_SUPERVISOR_COMMANDS_REPORT_H

#include "daemon/supervisor/server/supervisor.h"
#include "proto/util/json.h"

/* The result of `status`, or NULL if memory runs out. */
cJSON *report_status(const struct supervisor *supervisor);

/* Adds the fields of `capacity`'s result. Returns false if memory runs out. */
bool report_capacity(cJSON *result, const struct supervisor *supervisor,
                     const struct capacity *capacity);

#endif

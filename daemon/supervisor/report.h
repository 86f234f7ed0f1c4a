#ifndef DAEMON_SUPERVISOR_REPORT_H
#define DAEMON_SUPERVISOR_REPORT_H

#include "daemon/supervisor/supervisor.h"
#include "proto/json.h"

/* The result of `status`, or NULL if memory runs out. */
cJSON *report_status(const struct supervisor *supervisor);

#endif

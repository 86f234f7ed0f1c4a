/* The `lend` command, which gives a client the descriptor of one of its buffers. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_LEND_H
#define DAEMON_SUPERVISOR_COMMANDS_LEND_H

#include "daemon/supervisor/commands/caller.h"

/* Asks the worker to keep the buffer on the device. */
enum status lend_start(struct caller *caller, const cJSON *request, struct error *error);

/* Call this when the worker has agreed. It adds the loan's fields to `result`, and the descriptor
 * to the caller's reply. */
enum status lend_finish(struct caller *caller, uint64_t buffer, cJSON *result, struct error *error);

#endif

/* The `run` command. The supervisor acts as a client on the connection's behalf, with a ring of
 * one slot, a region and a pipeline that it keeps from one request to the next. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_INLINE_RUN_H
#define DAEMON_SUPERVISOR_COMMANDS_INLINE_RUN_H

#include "daemon/supervisor/commands/caller.h"

/* If this succeeds, the request is answered later. */
enum status inline_run_start(struct caller *caller, const cJSON *request, struct error *error);

/* These take NULL. */
const struct session *inline_run_session(const struct inline_run *run);
void inline_run_close(struct inline_run *run);

#endif

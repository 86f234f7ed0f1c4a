/* The `run` command. The supervisor acts as a client on the caller's behalf, with a session of its
 * own. That has a ring of one slot, a region, and the pipelines that the caller's runs use. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_INLINE_RUN_H
#define DAEMON_SUPERVISOR_COMMANDS_INLINE_RUN_H

#include "daemon/supervisor/commands/caller.h"

/* If one of these three succeeds, the request is answered later. */
enum status inline_run_start(struct caller *caller, const cJSON *request, struct error *error);

/* Opens a pipeline for a caller that has no ring. The reply is the caller's `reply.result`, with
 * the handle added. */
enum status inline_run_open(struct caller *caller, const char *text, struct error *error);

/* Closes a pipeline that inline_run_has_pipeline knows, and then the caller's own of that handle.
 */
enum status inline_run_close_pipeline(struct caller *caller, uint64_t handle, struct error *error);

/* Finds the text of a request's `pipeline` or `handle`. `models` receives those that an open
 * pipeline has, or NULL for a text. */
enum status inline_run_find_pipeline(const struct caller *caller, const cJSON *request,
                                     const char **text, const struct model_holds **models,
                                     struct error *error);

/* These take NULL. */
bool inline_run_has_pipeline(const struct inline_run *run, uint64_t handle);
const struct session *inline_run_session(const struct inline_run *run);
void inline_run_close(struct inline_run *run);

#endif

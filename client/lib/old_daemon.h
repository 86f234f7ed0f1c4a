/* What the library does for a daemon of release 0.1, which has no extension blocks or details. */
#ifndef CLIENT_LIB_OLD_DAEMON_H
#define CLIENT_LIB_OLD_DAEMON_H

#include "client/lib/connection.h"
#include "proto/util/json.h"

/* Adds the details that a later daemon would give to its `reply` to `open`. The daemon has accepted
 * `text`, so that is one chain with no labels or parameters. Returns false if memory runs out. */
bool old_daemon_add_details(cJSON *reply, const char *text);

/* If the daemon has refused a pipeline's text, this adds that its age may be the cause. */
void old_daemon_explain(struct error *error);

/* Fails a call that needs an extension block or details, and returns its status. */
enum status old_daemon_refuse(struct error *error);

/* Fails unless the daemon knows models and named arrays. */
enum status old_daemon_check_models(const cubatch *gpu, struct error *error);

/* Fails unless the daemon can lend buffers. */
enum status old_daemon_check_lending(const cubatch *gpu, struct error *error);

#endif

/* Brings a model into the cache, or finds the equal one there. Reading and comparing are done on
 * libuv's threads. An import ends by calling its waiters, and frees itself. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_IMPORT_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_IMPORT_H

#include "daemon/supervisor/session/model_cache.h"

struct model_import;

/* Takes `fd`, even if it fails. The user pays for the memfd until the import ends. */
enum status model_import_memfd(struct model_cache *cache, struct user *user, int fd,
                               struct model_import **import, struct error *error);

/* This is only for the operator's files. The user pays for its descriptors. */
enum status model_import_path(struct model_cache *cache, struct user *user, const char *path,
                              struct model_import **import, struct error *error);

/* Waiters are called in the order in which they came. */
void model_import_await(struct model_import *import, struct model_waiter *waiter);

#endif

/* The worker's part, for when there is none: all that it can do with a job is fail it. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_TAKEOVER_H
#define DAEMON_SUPERVISOR_RECOVERY_TAKEOVER_H

#include "daemon/supervisor/session/session.h"

/* Comes first, once a worker has been reaped. Announces what that one committed. */
void takeover_begin(struct session *session);

/* For a job that is taken. */
void takeover_fail(struct session *session, uint32_t slot, const struct error *error);

/* Fails every job, and every change that needs a worker. */
void takeover_refuse_all(struct supervisor *supervisor, const struct error *error);

#endif

/* Sends the worker's messages to the supervisor. In both calls, a NULL `error` means success. */
#ifndef DAEMON_WORKER_INTAKE_NOTIFY_H
#define DAEMON_WORKER_INTAKE_NOTIFY_H

#include "daemon/ipc/channel.h"

void notify_send(struct message *message, const struct error *error);
void notify(enum message_type type, uint64_t session, const struct error *error);

#endif

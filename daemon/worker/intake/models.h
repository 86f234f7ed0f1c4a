/* The worker's copy of the supervisor's cache of models. A model stays for as long as the
 * supervisor keeps it, even if no pipeline uses it. */
#ifndef DAEMON_WORKER_INTAKE_MODELS_H
#define DAEMON_WORKER_INTAKE_MODELS_H

#include "daemon/worker/intake/client.h"

/* Does what a message about a model asks. It returns false for any other message. */
bool models_obey(struct intake *intake, const struct message *message, const struct wire_fds *fds);

enum status models_find(const struct intake *intake, uint64_t id, struct model **found,
                        struct error *error);

void models_drop_all(struct intake *intake);

#endif

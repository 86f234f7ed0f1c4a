#ifndef DAEMON_SUPERVISOR_COMMANDS_CHOICE_H
#define DAEMON_SUPERVISOR_COMMANDS_CHOICE_H

#include "proto/util/json.h"

/* Reads a key whose value is one of `names`, which ends with NULL. An absent key gives 0. */
enum status request_get_choice(const cJSON *request, const char *key, const char *const *names,
                               enum status refusal, uint32_t *index, struct error *error);

#endif

/* Describes models in JSON. Each call returns false or NULL if memory runs out. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_MODEL_LIST_H
#define DAEMON_SUPERVISOR_COMMANDS_MODEL_LIST_H

#include "daemon/supervisor/commands/caller.h"

/* Adds "inputs" and "outputs". They are null if `model` is NULL, or has never been loaded. */
bool model_list_add_ports(cJSON *object, const struct cached_model *model);

/* Makes the result of `models`. */
cJSON *model_list(const struct caller *asker);

/* Makes the field "models" of `status`. */
cJSON *model_list_status(const struct caller *asker);

#endif

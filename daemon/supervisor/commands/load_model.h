/* The commands `load_model` and `unload_model`. A model's handle and name belong to the connection,
 * and need no ring. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_LOAD_MODEL_H
#define DAEMON_SUPERVISOR_COMMANDS_LOAD_MODEL_H

#include "daemon/supervisor/commands/caller.h"

struct loaded_model {
    struct model_hold *hold;
    uint64_t load_order;
    char name[MODEL_NAME_MAX + 1];
};

/* If this succeeds, the request is answered later. */
enum status load_model_start(struct caller *caller, const cJSON *request, struct error *error);

enum status load_model_unload(struct caller *caller, const cJSON *request, struct error *error);
void load_model_unload_all(struct caller *caller);

/* Returns the model that the caller has last loaded under that name, or NULL. */
const struct loaded_model *load_model_find(const struct caller *caller, const char *name);

#endif

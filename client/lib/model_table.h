/* The models that a connection has loaded. The caller of each function holds the connection's
 * lock. */
#ifndef CLIENT_LIB_MODEL_TABLE_H
#define CLIENT_LIB_MODEL_TABLE_H

#include "proto/util/list.h"

#include <stdbool.h>
#include <stdint.h>

struct loaded_model {
    struct list link;
    uint64_t handle;
    const char *details; /* This is JSON. It lies after the name. */
    char name[];
};

/* The oldest model is first in `models`. This returns NULL if memory runs out. */
struct loaded_model *model_table_add(struct list *models, uint64_t handle, const char *name,
                                     const char *details);

/* Returns NULL if no loaded model has that handle. */
struct loaded_model *model_table_find(const struct list *models, uint64_t handle);

/* Returns whether a step gets this model by its name, because no later one has that name. */
bool model_table_is_current(const struct list *models, const struct loaded_model *model);

void model_table_remove(struct loaded_model *model);
void model_table_clear(struct list *models);

#endif

/* A hold is one user's use of a model. The user pays once, however many handles and pipelines name
 * it, and pays no bytes for a model from the operator's folder. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_HOLDS_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_HOLDS_H

#include "daemon/supervisor/session/model_cache.h"

struct model_hold {
    struct list link;
    struct cached_model *model;
    struct user *user;
    uint32_t references;
    struct model_use use;
};

/* The models of a pipeline, as it numbers them. The rest are NULL. */
struct model_holds {
    struct model_hold *of[PIPELINE_MODELS_MAX];
};

/* Finds or makes the user's hold, and adds a reference to it. */
enum status model_hold_get(struct cached_model *model, struct user *user, const char *name,
                           bool is_from_folder, struct model_hold **hold, struct error *error);

/* Drops a reference, unless `*hold` is NULL, and sets it to NULL. */
void model_hold_put(struct model_hold **hold);

/* These add and drop a reference to each. */
struct model_holds model_holds_copy(const struct model_holds *holds);
void model_holds_clear(struct model_holds *holds);

#endif

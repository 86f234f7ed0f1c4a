/* The operator's folder of models. The model NAME is NAME.onnx there, or else NAME/model.onnx. It
 * is read into the cache when it is first named, and again if one of its files has changed. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_FOLDER_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_FOLDER_H

#include "daemon/supervisor/session/model_cache.h"

struct model_folder {
    struct model_cache *cache;
    struct list readings; /* There is one for each name that is in the cache, or is being read. */
};

struct folder_model {
    char name[MODEL_NAME_MAX + 1];
    uint64_t size;               /* of its .onnx file */
    struct cached_model *cached; /* It is NULL unless the cache has the present files. */
};

void model_folder_init(struct model_folder *folder, struct model_cache *cache);

/* Call this after the loop has ended. */
void model_folder_destroy(struct model_folder *folder);

/* Fails unless a pipeline's text can have this name. */
enum status model_name_check(const char *name, struct error *error);

/* Returns false if the folder has no such model. */
bool model_folder_find(const struct model_folder *folder, const char *name,
                       struct folder_model *found);

/* Reads a model that is not cached. If this succeeds, the waiter is called later. */
enum status model_folder_read(struct model_folder *folder, const char *name, struct user *user,
                              struct model_waiter *waiter, struct error *error);

/* Gives the models, sorted by name. The caller frees `*models`, even after a failure. */
enum status model_folder_list(const struct model_folder *folder, struct folder_model **models,
                              size_t *count, struct error *error);

#endif

/* The files of `cubatch run --model`, and how they are loaded on a connection. */
#ifndef CLIENT_CLI_COMMANDS_RUN_MODELS_H
#define CLIENT_CLI_COMMANDS_RUN_MODELS_H

#include "client/cli/errors.h"
#include "proto/bounds.h"

#include <cubatch.h>
#include <sys/stat.h>

struct model_file {
    char name[MODEL_NAME_MAX + 1];
    const char *path;     /* This points into the command line. */
    struct stat at_start; /* This is zeros if there was no such file. */
};

struct model_files {
    struct model_file files[PIPELINE_MODELS_MAX];
    size_t count;
};

/* `text` is FILE or NAME=FILE. */
bool models_add(struct model_files *models, const char *text, struct problem *problem);

/* Fails if the pipeline has no step for one of the models. Otherwise a slip in a name could run one
 * of the operator's models in its place. */
bool models_check_used(const struct model_files *models, const char *pipeline,
                       struct problem *problem);

/* Returns a cubatch status. It fails if a file has changed since the run began. */
int models_load(const struct model_files *models, cubatch *gpu, struct problem *problem);

/* `refusal` says why the daemon does not take the pipeline. If it is about a model whose file is in
 * the current folder, this prints the option that loads it. */
void models_suggest(const struct model_files *models, const char *pipeline, const char *refusal);

#endif

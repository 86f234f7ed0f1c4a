/* Finds the models that a request's pipeline names, and compiles its plans.
 *
 * Either may have to wait for a file to be read, or for the worker to load a model or run a trial.
 * The call then fails with STATUS_MUST_WAIT. The command passes that on, and is run again from its
 * start when the wait is over. The models that it has found stay in `caller->models.held`. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_PIPELINE_MODELS_H
#define DAEMON_SUPERVISOR_COMMANDS_PIPELINE_MODELS_H

#include "daemon/supervisor/commands/caller.h"
#include "kernels/pipeline/plan.h"

#define STATUS_MUST_WAIT STATUS_NEEDS_TRIAL

/* Sets the facts of the pipeline's models. `opened` has the models of a pipeline that is open
 * already, or is NULL to find them by their names. */
enum status pipeline_models_find(struct caller *caller, struct pipeline *pipeline,
                                 const struct model_holds *opened, struct error *error);

/* Works as plan_compile does, for a pipeline whose models have been found. */
enum status pipeline_models_compile(struct caller *caller, const struct pipeline *pipeline,
                                    const struct shape *input, const char *parameters,
                                    struct plan **plan, struct error *error);

#endif

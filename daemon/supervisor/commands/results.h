/* Describes pipelines and their results in JSON. The calls that return JSON give NULL if memory
 * runs out, and the other returns false. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_RESULTS_H
#define DAEMON_SUPERVISOR_COMMANDS_RESULTS_H

#include "kernels/pipeline/plan.h"

/* Adds the fields of the reply to `open`, except for the handle. */
bool results_add_pipeline(cJSON *reply, const struct pipeline *pipeline, bool details);

/* The reply to `describe`. */
cJSON *results_describe(const struct plan *plan, bool details);

/* The reply to `run`. `outputs` has the bytes of each result, with a stack's items one after
 * another. `stack` is 0 if the job was not a stack. */
cJSON *results_of_run(const struct plan *plan, const uint8_t *const *outputs, uint64_t stack);

#endif

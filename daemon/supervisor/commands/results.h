/* Describes pipelines and their results in JSON. The calls that return JSON give NULL if memory
 * runs out, and the other returns false. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_RESULTS_H
#define DAEMON_SUPERVISOR_COMMANDS_RESULTS_H

#include "kernels/pipeline/plan.h"

/* Adds the fields of the reply to `open`, except for the handle. */
bool results_add_pipeline(cJSON *reply, const struct pipeline *pipeline, bool details);

/* The reply to `describe`. */
cJSON *results_describe(const struct plan *plan, bool details);

/* What a job has written. */
struct run_results {
    const uint8_t *outputs[PIPELINE_RESULTS_MAX]; /* Each has a stack's items one after another. */
    const uint8_t *layouts; /* a row for each item if the results vary, or else NULL */
};

/* The reply to `run`. `stack` is 0 if the job was not a stack. */
cJSON *results_of_run(const struct plan *plan, const struct run_results *made, uint64_t stack);

#endif

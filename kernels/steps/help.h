/* Describes the steps to people and to clients, from their specifications. */
#ifndef KERNELS_STEPS_HELP_H
#define KERNELS_STEPS_HELP_H

#include "kernels/steps/spec.h"

#define USAGE_BYTES 160U

extern const struct step_spec *const step_specs[NAMED_STEP_COUNT];

/* Writes how the step is typed, such as "blur=K[:sigma=S]". */
void spec_usage(const struct step_spec *spec, char usage[USAGE_BYTES]);

/* The result of the `steps` command, or NULL if memory runs out. */
cJSON *steps_json(void);

#endif

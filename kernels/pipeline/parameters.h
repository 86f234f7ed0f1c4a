/* Fills a pipeline's {parameters} from a job's. */
#ifndef KERNELS_PIPELINE_PARAMETERS_H
#define KERNELS_PIPELINE_PARAMETERS_H

#include "kernels/pipeline/pipeline.h"

/* `set` has a line "name=value" for each parameter, in at most PARAMETER_TEXT_MAX bytes. `options`
 * receives all of the pipeline's options, with those values in their places. They may refer to
 * `set`, so it must last as long as they do. */
enum status parameters_apply(const struct pipeline *pipeline, const char *set,
                             struct option_value *options, struct error *error);

#endif

/* Names the output files of `cubatch run`. */
#ifndef CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H
#define CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H

#include "client/cli/commands/run_inputs.h"
#include "client/cli/commands/run_pipeline.h"
#include "client/cli/errors.h"

#include <stddef.h>

#define PATH_PLACEHOLDER "{path}"

/* Checks that the pattern, which may be NULL, gives each of the pipeline's results a place. */
bool outputs_check_pattern(const char *pattern, const struct pipeline_outline *pipeline,
                           struct problem *problem);

/* Checks what --stack needs of the pattern, which may be NULL, and of the pipeline. */
bool outputs_check_stack(const char *pattern, const struct pipeline_outline *pipeline,
                         struct problem *problem);

/* Names a file for each array of the first `count` inputs, one input after another. In the pattern,
 * {name} is the input's name without its extension, {path} is the same with the subfolders that it
 * was found in, and {label} is the array's label. It refuses a pattern that would send two arrays
 * to one file, or overwrite any input. If the pipeline takes two inputs, `count` is of pairs, and
 * the files are named after the first of each pair. */
bool outputs_name(const char *pattern, const struct pipeline_outline *pipeline,
                  const struct input_list *inputs, size_t count, char ***outputs,
                  struct problem *problem);

/* This also accepts NULL, and the list that a failed outputs_name leaves. */
void outputs_free(char **outputs);

#endif

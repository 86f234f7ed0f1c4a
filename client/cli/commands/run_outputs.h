/* Names the output files of `cubatch run`. */
#ifndef CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H
#define CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H

#include "client/cli/commands/run_inputs.h"
#include "client/cli/commands/run_pipeline.h"
#include "client/cli/errors.h"

#include <stddef.h>

#define PATH_PLACEHOLDER "{path}"
#define FRAME_PLACEHOLDER "{frame}"

/* What is needed to name a file for each frame. */
struct frame_names {
    const char *pattern;
    const struct pipeline_outline *pipeline;
    const struct input_list *inputs;
};

/* Checks that the pattern, which may be NULL, gives each of the pipeline's results a place. */
bool outputs_check_pattern(const char *pattern, const struct pipeline_outline *pipeline,
                           struct problem *problem);

/* Checks what --stack needs of the pattern, which may be NULL, and of the pipeline. */
bool outputs_check_stack(const char *pattern, const struct pipeline_outline *pipeline,
                         struct problem *problem);

/* Names a file for each array of the first `count` inputs, one input after another. In the pattern,
 * {name} is the input's name without its extension, {path} is the same with the subfolders that it
 * was found in, {label} is the array's label, and {frame} is 0. It refuses a pattern that would
 * send two arrays to one file, or overwrite any input. If the pipeline takes two inputs, `count` is
 * of pairs, and the files are named after the first of each pair. */
bool outputs_name(const char *pattern, const struct pipeline_outline *pipeline,
                  const struct input_list *inputs, size_t count, char ***outputs,
                  struct problem *problem);

/* Names the file for one array of one frame, and refuses to overwrite an input. The caller frees
 * the path if this succeeds. */
bool outputs_name_frame(const struct frame_names *names, size_t input, size_t array, uint64_t frame,
                        char **path, struct problem *problem);

/* This also accepts NULL, and the list that a failed outputs_name leaves. */
void outputs_free(char **outputs);

#endif

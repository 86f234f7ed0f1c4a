/* Names the output files of `cubatch run`. */
#ifndef CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H
#define CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H

#include "client/cli/errors.h"

#include <stddef.h>

/* Names each input's output from a pattern, in which {name} is the input's name without its
 * extension. It refuses a pattern that would send two inputs to one file, or overwrite an input. If
 * `stride` is 2, the inputs are `count` pairs, and each output is named after the first of its
 * pair. */
bool outputs_name(const char *pattern, char *const *inputs, size_t count, size_t stride,
                  char ***outputs, struct problem *problem);

/* This also accepts NULL, and the list that a failed outputs_name leaves. */
void outputs_free(char **outputs, size_t count);

#endif

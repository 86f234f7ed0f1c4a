/* The names of the output files. */
#ifndef CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H
#define CLIENT_CLI_COMMANDS_RUN_OUTPUTS_H

#include "client/cli/errors.h"

#include <stddef.h>

/* Gives each input its output, from a pattern in which {name} is the input's name without its
 * extension. Refuses a pattern that would send two inputs to one file, or write over an input.
 * With a `stride` of 2 the inputs are `count` pairs, each named after its first. */
bool outputs_name(const char *pattern, char *const *inputs, size_t count, size_t stride,
                  char ***outputs, struct problem *problem);

/* Takes NULL, and what a failed outputs_name left. */
void outputs_free(char **outputs, size_t count);

#endif

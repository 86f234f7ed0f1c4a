/* Divides the inputs of `cubatch run` among threads. Files and pipes have separate threads, so a
 * file never waits for a pipe. A URL counts as a pipe. */
#ifndef CLIENT_CLI_COMMANDS_RUN_THREADS_H
#define CLIENT_CLI_COMMANDS_RUN_THREADS_H

#include "client/cli/commands/run_inputs.h"
#include "client/cli/commands/run_settings.h"

/* Runs `count` inputs or pairs, prints their errors, and returns whether all succeeded. `outputs`
 * is NULL if the pipeline makes only records, or its arrays are stacked. This chooses the limits in
 * `settings`. */
bool threads_run_inputs(struct stream_settings *settings, const struct input_list *inputs,
                        char *const *outputs, size_t count);

#endif

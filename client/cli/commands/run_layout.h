/* Sizes the results of an input that is about to be streamed, and lays out its slots. */
#ifndef CLIENT_CLI_COMMANDS_RUN_LAYOUT_H
#define CLIENT_CLI_COMMANDS_RUN_LAYOUT_H

#include "client/cli/commands/run_job.h"

/* Asks the daemon for the shapes of the results, and chooses the slots to suit them. Returns a
 * cubatch status. */
int layout_choose(struct stream *stream);

#endif

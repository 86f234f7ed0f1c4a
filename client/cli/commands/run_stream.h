/* Streams one input through the daemon, from opening its files to naming its outputs. */
#ifndef CLIENT_CLI_COMMANDS_RUN_STREAM_H
#define CLIENT_CLI_COMMANDS_RUN_STREAM_H

#include "client/cli/commands/run_client.h"
#include "client/cli/commands/run_task.h"

enum stream_outcome {
    STREAM_DONE,
    STREAM_FAILED,
    STREAM_REFUSED, /* It has failed in a pipeline with a model, as every input perhaps will. */
};

/* Takes over the task's descriptor. */
enum stream_outcome stream_run(struct client *client, const struct stream_settings *settings,
                               const struct task *task, struct problem *problem);

#endif

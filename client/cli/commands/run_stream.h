/* Streams one input through the daemon, from opening its files to naming its outputs. */
#ifndef CLIENT_CLI_COMMANDS_RUN_STREAM_H
#define CLIENT_CLI_COMMANDS_RUN_STREAM_H

#include "client/cli/commands/run_client.h"
#include "client/cli/commands/run_order.h"

struct task {
    char *const *inputs; /* There is a path for each input of the pipeline. */
    char *const
        *outputs;      /* There is a path for each array that it makes, unless they are stacked. */
    size_t number;     /* This is the task's place among the inputs, and so its row in a stack. */
    struct turn *turn; /* This is NULL for a pipe, whose lines wait for no other input. */
    int fd;            /* This is the first input if it is open already, or else -1. */
};

enum stream_outcome {
    STREAM_DONE,
    STREAM_FAILED,
    STREAM_REFUSED, /* It has failed in a pipeline with a model, as every input perhaps will. */
};

/* Takes over the task's descriptor. */
enum stream_outcome stream_run(struct client *client, const struct stream_settings *settings,
                               const struct task *task, struct problem *problem);

#endif

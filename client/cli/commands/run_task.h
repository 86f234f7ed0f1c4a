/* One input of `cubatch run`, or one pair of inputs. */
#ifndef CLIENT_CLI_COMMANDS_RUN_TASK_H
#define CLIENT_CLI_COMMANDS_RUN_TASK_H

#include "client/cli/commands/run_order.h"

struct task {
    char *const *inputs; /* There is a path for each input of the pipeline. */
    /* Unless this is NULL, it is the input, and its path is the same without the password. */
    const char *url;
    /* There is a path for each array that the pipeline makes, unless they are stacked. */
    char *const *outputs;
    size_t number;     /* This is the task's place among the inputs, and so its row in a stack. */
    struct turn *turn; /* This is NULL for a pipe, whose lines wait for no other input. */
    int fd;            /* This is the first input if it is open already, or else -1. */
    bool is_followed;  /* It is opened again whenever it ends or fails. */
};

#endif

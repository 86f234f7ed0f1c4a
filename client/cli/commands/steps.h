/* The list of steps, which `cubatch run --help` shows too. */
#ifndef CLIENT_CLI_COMMANDS_STEPS_H
#define CLIENT_CLI_COMMANDS_STEPS_H

#include <cubatch.h>
#include <stdbool.h>

/* Prints the daemon's steps, or this release's if `gpu` is NULL. Returns an exit code. */
int steps_show(cubatch *gpu, bool as_json);

#endif

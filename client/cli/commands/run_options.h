/* Parses the options of `cubatch run`. */
#ifndef CLIENT_CLI_COMMANDS_RUN_OPTIONS_H
#define CLIENT_CLI_COMMANDS_RUN_OPTIONS_H

#include "client/cli/commands/run_settings.h"

/* The options that only the main thread needs. */
struct run_options {
    const char *output_pattern;
    const char *labels_path;
    bool stacks;
};

/* Returns an exit code, or -1 if the command should go on. The operands then start at `optind`. */
int run_parse_options(struct stream_settings *settings, struct run_options *chosen, int argc,
                      char **argv);

#endif

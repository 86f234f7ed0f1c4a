/* The command line of cubatch run. */
#ifndef CLI_RUN_OPTIONS_H
#define CLI_RUN_OPTIONS_H

#include "stream.h"

/* Returns an exit code, or -1 to go on with the operands from `optind`. */
int run_parse_options(struct stream_settings *settings, const char **output_pattern, int argc,
                      char **argv);

#endif

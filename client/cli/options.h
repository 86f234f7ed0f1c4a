/* Helpers for the command line that every command uses. */
#ifndef CLIENT_CLI_OPTIONS_H
#define CLIENT_CLI_OPTIONS_H

#include <stdbool.h>

#define EXIT_USAGE 2

#define SOCKET_HELP                                                                                \
    "  --socket PATH      the daemon's socket; by default $CUBATCH_SOCKET, then this\n"            \
    "                     user's socket, then the system's\n"

/* Complains of getopt_long's ':' or '?'. Returns EXIT_USAGE. */
int complain_of_option(const char *command, int option, char **argv);

/* For 's', 'h', or one that is wrong. Returns an exit code, or -1 to go on. */
int take_common_option(const char *command, const char *help, int option, char **argv,
                       const char **socket);

/* Complains, and is true, if anything follows the options. */
bool refuse_operands(const char *command, int argc, char **argv);

#endif

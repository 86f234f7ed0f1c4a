#include "client/cli/options.h"

#include "client/cli/errors.h"
#include "client/cli/io.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int refuse_option(const char *command, int option, char **argv)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *given = argv[optind - 1];

    /* Inside a group of letters such as -xy, optind has not yet moved to the next argument. */
    if (optopt && option == '?' && strncmp(given, "--", 2) != 0)
        given = letter;
    print_error("%s %s; see %s --help", given, option == ':' ? "needs a value" : "is not an option",
                command);
    return EXIT_USAGE;
}

int take_common_option(const char *command, const char *help, int option, char **argv,
                       const char **socket)
{
    if (option == 'h') {
        printf("%s", help);
        return finish_output(EXIT_SUCCESS);
    }
    if (option != 's')
        return refuse_option(command, option, argv);
    *socket = optarg;
    return -1;
}

bool refuse_operands(const char *command, int argc, char **argv)
{
    if (optind < argc)
        print_error("%s takes no argument, and got %s", command, argv[optind]);
    return optind < argc;
}

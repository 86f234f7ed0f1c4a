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

bool parse_numbers(const char *option, uint32_t *numbers, unsigned most, uint32_t least,
                   struct problem *problem)
{
    const char *text = optarg;

    for (unsigned i = 0; i < most && *text >= '0' && *text <= '9'; i++) {
        char *end = NULL;
        const unsigned long long number = strtoull(text, &end, 10);

        if (number < least || number > INT32_MAX || (*end && *end != ',' && *end != 'x'))
            break;
        numbers[i] = (uint32_t)number;
        if (!*end)
            return true;
        text = end + 1;
    }
    return fail(problem, "%s takes %s from %u, not %s", option,
                most == 1 ? "a whole number" : "one to three whole numbers", least, optarg);
}

#include "daemon/config/options.h"

#include "daemon/config/config.h"
#include "daemon/log.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#define EXIT_USAGE 2

/* These are getopt's codes for the flags that are not settings. The code for a setting is its index
 * in setting_table. */
enum {
    OPTION_CHECK = 'C',
    OPTION_NO_FALLBACK = 'N',
    OPTION_WITH_PARENT = 'P',
    OPTION_VERSION = 'V',
    OPTION_CONFIG = 'c',
    OPTION_HELP = 'h',
    OTHER_OPTIONS = 6 /* This is the number of the codes above. */
};

static int next_option(const struct options *options)
{
    struct option known[OTHER_OPTIONS + SETTING_COUNT + 1] = {
        {"check-config", no_argument, NULL, OPTION_CHECK},
        {"no-fallback", no_argument, NULL, OPTION_NO_FALLBACK},
        {"stop-with-parent", no_argument, NULL, OPTION_WITH_PARENT},
        {"version", no_argument, NULL, OPTION_VERSION},
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"help", no_argument, NULL, OPTION_HELP}};

    for (int i = 0; i < SETTING_COUNT; i++)
        known[OTHER_OPTIONS + i] =
            (struct option){setting_table[i].name, required_argument, NULL, i};
    opterr = 0;
    return getopt_long(options->argc, options->argv, "+:hV", known, NULL);
}

static void print_help(void)
{
    printf("Usage: cubatchd [OPTION]...\n\n"
           "Owns one GPU's CUDA context and runs clients' jobs on it in shared batches.\n"
           "Stays in the foreground. SIGTERM finishes the jobs that are in, SIGINT stops at once,\n"
           "and SIGHUP reloads the config file.\n\n"
           "  --config FILE\n      a JSON object of the settings below; their flags go over it\n"
           "  --check-config\n      reads the settings, and ends\n"
           "  --no-fallback\n      takes the backend auto as cuda\n"
           "  --stop-with-parent\n      stops when the process that started it has ended\n"
           "  -h, --help\n  -V, --version\n\nSettings:\n");
    for (const struct setting *row = setting_table; row < setting_table + SETTING_COUNT; row++)
        printf("  --%s %s\n      %s\n", row->name, row->value, row->help);
}

enum status options_read_settings(const struct options *options, struct settings *settings,
                                  struct error *error)
{
    settings_default(settings);
    if (options->config && config_read(options->config, settings, error))
        return error_status(error);
    optind = 0; /* This makes getopt start again from the first argument. */
    for (int row = 0; (row = next_option(options)) != -1;)
        if (row < SETTING_COUNT && setting_apply(&setting_table[row], settings, optarg, error))
            return failure(error, STATUS_BAD_REQUEST, "--%s: %s", setting_table[row].name,
                           error->message);
    if (options->no_fallback && settings->backend == BACKEND_AUTO)
        settings->backend = BACKEND_CUDA;
    return STATUS_OK;
}

static bool finish_printing(int *exit_code)
{
    *exit_code = fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    return false;
}

bool options_parse(struct options *options, struct settings *settings, int argc, char **argv,
                   int *exit_code)
{
    bool only_checks = false;
    struct error error;

    *options = (struct options){.argc = argc, .argv = argv};
    *exit_code = EXIT_USAGE;
    for (int option = 0; (option = next_option(options)) != -1;) {
        if (option == OPTION_HELP)
            print_help();
        if (option == OPTION_VERSION)
            printf("cubatchd %s\n", CUBATCH_RELEASE);
        if (option == OPTION_HELP || option == OPTION_VERSION)
            return finish_printing(exit_code);
        if (option == ':' || option == '?') {
            log_error("%s %s; see cubatchd --help", argv[optind - 1],
                      option == ':' ? "needs a value" : "is not an option");
            return false;
        }
        options->config = option == OPTION_CONFIG ? optarg : options->config;
        options->no_fallback |= option == OPTION_NO_FALLBACK;
        options->stops_with_parent |= option == OPTION_WITH_PARENT;
        only_checks |= option == OPTION_CHECK;
    }
    if (optind < argc) {
        log_error("%s is not an option; see cubatchd --help", argv[optind]);
        return false;
    }
    if (only_checks && !options->config) {
        log_error("--check-config needs --config FILE");
        return false;
    }
    if (options_read_settings(options, settings, &error)) {
        log_error("%s", error.message);
        return false;
    }
    if (only_checks)
        printf("the settings are sound\n");
    return !only_checks || finish_printing(exit_code);
}

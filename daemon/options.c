#include "daemon/options.h"

#include "daemon/log.h"
#include "proto/bounds.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define EXIT_USAGE 2

enum status size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    static const char units[] = "KMGT";
    size_t length = strspn(text, DIGITS);
    size_t whole = length;

    if (length && text[length] == '.')
        length += 1 + strspn(text + length + 1, DIGITS);

    const char *suffix = text + length + strspn(text + length, " ");
    const char *unit = *suffix ? strchr(units, toupper((unsigned char)*suffix)) : NULL;
    suffix += unit != NULL;
    bool known =
        !*suffix || strcasecmp(suffix, "B") == 0 || (unit && strcasecmp(suffix, "iB") == 0);
    double size = strtod(text, NULL) * (double)(unit ? KIB << 10 * (unit - units) : 1);

    if (!length || !known || (!unit && whole != length) || size >= 0x1p53)
        return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is not a size such as 512M or 2GiB",
                       text);
    *bytes = (uint64_t)size;
    return STATUS_OK;
}

static enum status set_socket(struct options *options, const char *text, struct error *error)
{
    (void)error;
    options->socket = text;
    return STATUS_OK;
}

static enum status set_backend(struct options *options, const char *text, struct error *error)
{
    for (int choice = BACKEND_AUTO; choice <= BACKEND_CPU; choice++) {
        if (strcasecmp(text, backend_choice_names[choice]) == 0) {
            options->backend = (enum backend_choice)choice;
            return STATUS_OK;
        }
    }
    return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is not auto, cuda or cpu", text);
}

static enum status set_device(struct options *options, const char *text, struct error *error)
{
    size_t length = strspn(text, DIGITS);

    if (length == 0 || length > 4 || text[length])
        return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is not a device number such as 0",
                       text);
    options->device = (unsigned)strtoul(text, NULL, 10);
    return STATUS_OK;
}

static enum status set_device_memory(struct options *options, const char *text, struct error *error)
{
    enum status status = size_parse(text, &options->device_memory, error);

    if (status == STATUS_OK && options->device_memory < MIB)
        return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is less than 1M, the least", text);
    return status;
}

static const struct {
    const char *name;
    const char *value;
    const char *help;
    enum status (*set)(struct options *options, const char *text, struct error *error);
} settings[] = {
    {"socket", "PATH", "where to listen; by default $CUBATCH_SOCKET, or this user's socket",
     set_socket},
    {"backend", "auto|cuda|cpu", "auto, the default, takes the GPU if the machine has one",
     set_backend},
    {"device", "N", "which GPU, as CUDA numbers them; 0 by default", set_device},
    {"device-memory", "SIZE",
     "the most to allocate for jobs, such as 512M; by default what is free", set_device_memory},
};

enum {
    SETTING_COUNT = sizeof settings / sizeof settings[0],
    OPTION_HELP = 'h',
    OPTION_VERSION = 'V'
};

static void print_help(void)
{
    printf("Usage: cubatchd [OPTION]...\n\n"
           "Owns one GPU's CUDA context and runs clients' jobs on it in shared batches.\n"
           "Stays in the foreground until SIGTERM or SIGINT.\n\n");
    for (int i = 0; i < SETTING_COUNT; i++)
        printf("  --%s %s\n      %s\n", settings[i].name, settings[i].value, settings[i].help);
    printf("  -h, --help\n  -V, --version\n");
}

bool options_parse(struct options *options, int argc, char **argv, int *exit_code)
{
    struct option known[SETTING_COUNT + 3] = {{"help", no_argument, NULL, OPTION_HELP},
                                              {"version", no_argument, NULL, OPTION_VERSION}};
    struct error error;

    for (int i = 0; i < SETTING_COUNT; i++)
        known[i + 2] = (struct option){settings[i].name, required_argument, NULL, i};
    *options = (struct options){0};
    *exit_code = EXIT_USAGE;
    opterr = 0;
    for (int option = 0; (option = getopt_long(argc, argv, "+:hV", known, NULL)) != -1;) {
        if (option == OPTION_HELP || option == OPTION_VERSION) {
            if (option == OPTION_HELP)
                print_help();
            else
                printf("cubatchd %s\n", CUBATCH_RELEASE);
            *exit_code = fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
            return false;
        }
        if (option >= SETTING_COUNT) {
            log_line("%s %s; see cubatchd --help", argv[optind - 1],
                     option == ':' ? "needs a value" : "is not an option");
            return false;
        }
        if (settings[option].set(options, optarg, &error)) {
            log_line("--%s: %s", settings[option].name, error.message);
            return false;
        }
    }
    if (optind < argc)
        log_line("%s is not an option; see cubatchd --help", argv[optind]);
    return optind == argc;
}

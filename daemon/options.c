#include "daemon/options.h"

#include "daemon/log.h"
#include "proto/bounds.h"
#include "proto/clock.h"

#include <ctype.h>
#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/sysinfo.h>
#include <unistd.h>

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

static enum status set_text(void *field, const char *text, struct error *error)
{
    (void)error;
    *(const char **)field = text;
    return STATUS_OK;
}

static enum status set_backend(void *field, const char *text, struct error *error)
{
    for (int choice = BACKEND_AUTO; choice <= BACKEND_CPU; choice++) {
        if (strcasecmp(text, backend_choice_names[choice]) == 0) {
            *(enum backend_choice *)field = (enum backend_choice)choice;
            return STATUS_OK;
        }
    }
    return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is not auto, cuda or cpu", text);
}

static enum status set_number(void *field, const char *text, struct error *error)
{
    size_t length = strspn(text, DIGITS);

    if (length == 0 || length > 9 || text[length])
        return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is not a whole number below 10^9",
                       text);
    *(uint64_t *)field = strtoul(text, NULL, 10);
    return STATUS_OK;
}

static enum status set_positive(void *field, const char *text, struct error *error)
{
    enum status status = set_number(field, text, error);

    return status || *(uint64_t *)field ? status
                                        : failure(error, STATUS_BAD_REQUEST, "it cannot be 0");
}

static enum status add_id(struct id_list *list, const char *name, bool is_user, struct error *error)
{
    const struct passwd *user = is_user ? getpwnam(name) : NULL;
    const struct group *group = is_user ? NULL : getgrnam(name);
    const uint64_t id = user                                   ? user->pw_uid
                        : group                                ? group->gr_gid
                        : *name && !name[strspn(name, DIGITS)] ? strtoull(name, NULL, 10)
                                                               : UINT64_MAX;

    if (id >= UINT32_MAX)
        return failure(error, STATUS_BAD_REQUEST, "there is no %s \"%.40s\"",
                       is_user ? "user" : "group", name);
    if (list->count == sizeof list->ids / sizeof list->ids[0])
        return failure(error, STATUS_BAD_REQUEST, "there are more than %u", list->count);
    list->ids[list->count++] = (uint32_t)id;
    return STATUS_OK;
}

static enum status add_ids(struct id_list *list, const char *text, bool is_user,
                           struct error *error)
{
    for (size_t length = 0; *(text += strspn(text, ", ")); text += length) {
        char name[256];

        length = strcspn(text, ", ");
        (void)snprintf(name, sizeof name, "%.*s", (int)min_u64(length, sizeof name - 1), text);
        if (add_id(list, name, is_user, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static enum status set_users(void *field, const char *text, struct error *error)
{
    return add_ids(field, text, true, error);
}

static enum status set_groups(void *field, const char *text, struct error *error)
{
    return add_ids(field, text, false, error);
}

static enum status set_size(void *field, const char *text, struct error *error)
{
    return size_parse(text, field, error);
}

static enum status set_device_size(void *field, const char *text, struct error *error)
{
    enum status status = size_parse(text, field, error);

    if (status == STATUS_OK && *(uint64_t *)field < MIB)
        return failure(error, STATUS_BAD_REQUEST, "\"%.40s\" is less than 1M, the least", text);
    return status;
}

#define FIELD(name) offsetof(struct options, name)

static const struct {
    const char *name;
    const char *value;
    const char *help;
    enum status (*set)(void *field, const char *text, struct error *error);
    size_t field;
} settings[] = {
    {"socket", "PATH", "where to listen; by default $CUBATCH_SOCKET, or this user's socket",
     set_text, FIELD(socket)},
    {"backend", "auto|cuda|cpu", "auto, the default, takes the GPU if the machine has one",
     set_backend, FIELD(backend)},
    {"device", "N", "which GPU, as CUDA numbers them; 0 by default", set_number, FIELD(device)},
    {"device-memory", "SIZE",
     "the most to allocate for jobs and buffers, such as 512M; by default what is free",
     set_device_size, FIELD(limits.device_bytes)},
    {"memory-wait-ms", "N", "how long a job may wait for memory before it fails; 30000 by default",
     set_number, FIELD(memory_wait_ms)},
    {"kernel-users", "USER,...", "who may load kernels, besides root and the daemon's own user",
     set_users, FIELD(kernel_users)},
    {"kernel-groups", "GROUP,...", "groups whose members may too", set_groups,
     FIELD(kernel_groups)},
    {"time-limit-ms", "N", "the longest that a user's kernel may run; 10000 by default",
     set_positive, FIELD(time_limit_ms)},
    {"quarantine-faults", "N", "a kernel that costs this many workers is refused; 5 by default",
     set_positive, FIELD(quarantine_faults)},
    {"quarantine-ms", "N", "for how long, and how long a fault is remembered; 600000 by default",
     set_number, FIELD(quarantine_ms)},
    {"user-device-memory", "SIZE", "each user's quota of device memory; none by default",
     set_device_size, FIELD(limits.user_device_bytes)},
    {"user-pinned-memory", "SIZE",
     "past this, a user's regions are not pinned; by default half of host memory", set_size,
     FIELD(quotas[QUOTA_PINNED])},
    {"user-spilled-memory", "SIZE",
     "a user's buffers in all, as any may spill; by default half of host memory", set_size,
     FIELD(quotas[QUOTA_SPILLED])},
    {"user-buffered-memory", "SIZE", "a user's long lines and unread replies in all; 2G by default",
     set_size, FIELD(quotas[QUOTA_BUFFERED])},
    {"user-connections", "N", "each user's quota; 2048 by default", set_number,
     FIELD(quotas[QUOTA_CONNECTIONS])},
    {"user-handles", "N", "each user's regions, kernels, pipelines and buffers; 65536 by default",
     set_number, FIELD(quotas[QUOTA_HANDLES])},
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

static struct options defaults(void)
{
    const uint64_t half = (uint64_t)get_phys_pages() * (uint64_t)sysconf(_SC_PAGESIZE) / 2;

    return (struct options){.memory_wait_ms = 30000,
                            .time_limit_ms = 10000,
                            .quarantine_faults = 5,
                            .quarantine_ms = 600000,
                            .quotas = {[QUOTA_CONNECTIONS] = 2048,
                                       [QUOTA_HANDLES] = 65536,
                                       [QUOTA_PINNED] = half,
                                       [QUOTA_SPILLED] = half,
                                       [QUOTA_BUFFERED] = 2 * GIB}};
}

bool options_parse(struct options *options, int argc, char **argv, int *exit_code)
{
    struct option known[SETTING_COUNT + 3] = {{"help", no_argument, NULL, OPTION_HELP},
                                              {"version", no_argument, NULL, OPTION_VERSION}};
    struct error error;

    for (int i = 0; i < SETTING_COUNT; i++)
        known[i + 2] = (struct option){settings[i].name, required_argument, NULL, i};
    *options = defaults();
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
        if (settings[option].set((char *)options + settings[option].field, optarg, &error)) {
            log_line("--%s: %s", settings[option].name, error.message);
            return false;
        }
    }
    options->limits.wait_ns = options->memory_wait_ms * NS_PER_MS;
    if (optind < argc)
        log_line("%s is not an option; see cubatchd --help", argv[optind]);
    return optind == argc;
}

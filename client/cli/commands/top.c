/* `cubatch top` shows the daemon's rates and clients, and refreshes them at an interval. */
#include "client/cli/commands/commands.h"
#include "client/cli/errors.h"
#include "client/cli/formats/usage.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "client/cli/report.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define HEAD_LINES 9

static const char help[] =
    "Usage: cubatch top [-d SECONDS] [-n COUNT]\n\n"
    "Shows job rates, batches, latency, memory, device time and your clients, until Ctrl-C.\n\n"
    "  -d, --delay SECONDS    between views; 1 by default\n"
    "  -n, --count COUNT      ends after this many\n" SOCKET_HELP "  -h, --help\n";

struct sample {
    cJSON *status;
    cJSON *clients;
    double time_s;
};

static void sample_clear(struct sample *sample)
{
    cJSON_Delete(sample->status);
    cJSON_Delete(sample->clients);
    *sample = (struct sample){0};
}

static bool sample_take(struct sample *sample, cubatch *gpu)
{
    struct timespec now = {0};

    /* This call cannot fail, because the monotonic clock always exists. */
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    sample->time_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    return (sample->status = fetch_report(gpu, cubatch_daemon_status)) &&
           (sample->clients = fetch_report(gpu, cubatch_list_clients));
}

static double increase(const struct sample samples[2], const char *group, const char *name)
{
    return field_number(samples[1].status, group, name) -
           field_number(samples[0].status, group, name);
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

/* Returns the first in the list that has the same "id" as `wanted`, or NULL. */
static const cJSON *find_same(const cJSON *list, const cJSON *wanted)
{
    const cJSON *each = list ? list->child : NULL;

    while (each && !cJSON_Compare(field(each, NULL, "id"), field(wanted, NULL, "id"), true))
        each = each->next;
    return each;
}

static void print_totals(const struct sample samples[2], double seconds)
{
    const cJSON *status = samples[1].status;
    const double batches = increase(samples, "batches", "launched");
    const double batched = increase(samples, "batches", "jobs");

    printf("%s: %s, up %.0f s, %.0f clients, %.0f worker restarts\n", field_text(status, "device"),
           cJSON_IsTrue(field(status, NULL, "ready")) ? "ready" : field_text(status, "reason"),
           field_number(status, NULL, "uptime_s"), field_number(status, NULL, "clients"),
           field_number(status, "worker", "restarts"));
    printf("jobs     %.0f done and %.0f failed a second\n",
           increase(samples, "jobs", "completed") / seconds,
           increase(samples, "jobs", "failed") / seconds);
    printf("batches  %.0f a second, of %.1f jobs; %.0f%% shared, %.0f%% cut to fit\n",
           batches / seconds, ratio(batched, batches),
           100 * ratio(increase(samples, "batches", "shared"), batches),
           100 * ratio(increase(samples, "batches", "cut"), batches));
    printf("latency  %.0f us queued and %.0f us running, on average\n",
           ratio(increase(samples, "jobs", "queued_us"), batched),
           ratio(increase(samples, "jobs", "running_us"), batched));
    usage_print_waits(status);
    printf("memory   %.0f of %.0f MiB; %.0f MiB resident, %.0f MiB spilled\n",
           field_mebibytes(status, "memory", "used"), field_mebibytes(status, "memory", "budget"),
           field_mebibytes(status, "buffers", "device_bytes"),
           field_mebibytes(status, "buffers", "spilled_bytes"));
}

/* Returns the increase of a counter, over the models that this user sees. A model that is in the
 * list under two names has one id, and counts once. */
static double model_increase(const struct sample samples[2], const char *name)
{
    const cJSON *before = field(samples[0].status, "models", "list");
    const cJSON *now = field(samples[1].status, "models", "list");
    const cJSON *model = NULL;
    double total = 0;

    cJSON_ArrayForEach(model, now)
    {
        if (find_same(now, model) == model)
            total += field_number(model, NULL, name) -
                     field_number(find_same(before, model), NULL, name);
    }
    return total;
}

/* Returns the number of lines that it printed. */
static int print_models(const struct sample samples[2], double seconds)
{
    const cJSON *status = samples[1].status;
    const double items = model_increase(samples, "items");

    if (field_number(status, "models", "count") <= 0)
        return 0;
    printf("models   %.0f loaded, in %.0f MiB; %.0f items a second, in batches of %.1f\n",
           field_number(status, "models", "loaded"),
           field_mebibytes(status, "models", "memory_bytes"), items / seconds,
           ratio(items, model_increase(samples, "batches")));
    return 1;
}

/* A process chooses its own name, so only printable ASCII is sent to the terminal. */
static void read_name(double pid, char name[32])
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%.0f/comm", pid);
    FILE *file = fopen(path, "re");
    const size_t length = file ? fread(name, 1, 31, file) : 0;
    if (file)
        (void)fclose(file);
    name[length ? length - 1 : 0] = '\0';
    for (char *at = name; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
}

static void print_client(const cJSON *client, const cJSON *earlier, double seconds)
{
    const cJSON *before = find_same(field(earlier, NULL, "clients"), client);
    char user[USER_NAME_BYTES];
    char rate[32] = "-";
    char name[32];

    if (before)
        (void)snprintf(
            rate, sizeof rate, "%.0f",
            (field_number(client, NULL, "finished") - field_number(before, NULL, "finished")) /
                seconds);
    read_name(field_number(client, NULL, "pid"), name);
    printf("%8.0f %-10.10s %9s %7.0f %11.1f %11.1f %s\n", field_number(client, NULL, "pid"),
           usage_user_name(client, user), rate, field_number(client, NULL, "unfinished"),
           field_mebibytes(client, NULL, "region_bytes"),
           field_mebibytes(client, NULL, "buffer_bytes"), name);
}

static void print_view(const struct sample samples[2])
{
    const double seconds = samples[1].time_s - samples[0].time_s;
    double hidden = field_number(samples[1].clients, NULL, "others");
    const cJSON *client = NULL;
    struct winsize window = {0};
    const bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
    int room = window.ws_row ? window.ws_row - HEAD_LINES - 1 : INT_MAX;

    if (is_terminal)
        printf("\033[H\033[J");
    print_totals(samples, seconds);
    room -= print_models(samples, seconds);
    room -= usage_print_users(samples[1].status, samples[0].status, room > 3 ? room / 3 : 1);
    printf("\n     PID USER          JOBS/S PENDING  REGION MiB  BUFFER MiB COMMAND\n");
    cJSON_ArrayForEach(client, field(samples[1].clients, NULL, "clients"))
    {
        if (room-- > 0)
            print_client(client, samples[0].clients, seconds);
        else
            hidden++;
    }
    if (hidden > 0)
        printf("and %.0f more\n", hidden);
    if (!is_terminal)
        printf("\n");
}

static int watch(const char *socket, double delay_s, double count)
{
    const struct timespec delay = {(time_t)delay_s,
                                   (long)((delay_s - (double)(time_t)delay_s) * 1e9)};
    struct sample samples[2] = {0};
    cubatch *gpu = NULL;

    if (cubatch_connect(socket, &gpu)) {
        print_error("%s", cubatch_last_error());
        return EXIT_FAILURE;
    }

    bool ok = sample_take(&samples[1], gpu);
    for (uint64_t shown = 0; ok && (count == 0 || (double)shown < count); shown++) {
        sample_clear(&samples[0]);
        samples[0] = samples[1];
        samples[1] = (struct sample){0};
        /* An interrupted sleep does no harm, because rates use the time that has really passed. */
        (void)nanosleep(&delay, NULL);
        if ((ok = sample_take(&samples[1], gpu)))
            print_view(samples);
        ok &= fflush(stdout) == 0;
    }
    sample_clear(&samples[0]);
    sample_clear(&samples[1]);
    cubatch_close(gpu);
    return finish_output(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}

int top_main(int argc, char **argv, const char *socket)
{
    static const struct option options[] = {{"delay", required_argument, NULL, 'd'},
                                            {"count", required_argument, NULL, 'n'},
                                            {"socket", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    double delay_s = 1;
    double count = 0;

    for (int option = 0; (option = getopt_long(argc, argv, ":d:n:h", options, NULL)) != -1;) {
        if (option == 'd' || option == 'n') {
            char *end = NULL;
            const double value = strtod(optarg, &end);

            if (*end || !(value > 0 && value < 1e9)) {
                print_error("-%c needs a number above 0, and got %s", option, optarg);
                return EXIT_USAGE;
            }
            *(option == 'd' ? &delay_s : &count) = value;
            continue;
        }

        const int exit_code = take_common_option("cubatch top", help, option, argv, &socket);
        if (exit_code >= 0)
            return exit_code;
    }
    return refuse_operands("cubatch top", argc, argv) ? EXIT_USAGE : watch(socket, delay_s, count);
}

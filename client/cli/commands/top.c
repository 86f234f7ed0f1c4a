/* `cubatch top` shows the daemon's rates and clients, and refreshes them at an interval. */
#include "client/cli/commands/commands.h"
#include "client/cli/commands/top_folder.h"
#include "client/cli/commands/top_sample.h"
#include "client/cli/daemons.h"
#include "client/cli/errors.h"
#include "client/cli/formats/client_table.h"
#include "client/cli/formats/usage.h"
#include "client/cli/io.h"
#include "client/cli/options.h"
#include "client/cli/report.h"
#include "proto/util/clock.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#define HEAD_LINES 9

static const char help[] =
    "Usage: cubatch top [-d SECONDS] [-n COUNT]\n\n"
    "Shows job rates, batches, latency, memory, device time and your clients, until Ctrl-C.\n\n"
    "  -d, --delay SECONDS    between views; 1 by default\n"
    "  -n, --count COUNT      ends after this many\n" SOCKET_HELP "  -h, --help\n";

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static void print_totals(const struct sample samples[2], double seconds)
{
    const cJSON *status = samples[1].status;
    const double batches = sample_increase(samples, "batches", "launched");
    const double batched = sample_increase(samples, "batches", "jobs");

    printf("%s: %s, up %.0f s, %.0f clients, %.0f worker restarts\n", field_text(status, "device"),
           cJSON_IsTrue(field(status, NULL, "ready")) ? "ready" : field_text(status, "reason"),
           field_number(status, NULL, "uptime_s"), field_number(status, NULL, "clients"),
           field_number(status, "worker", "restarts"));
    printf("jobs     %.0f done and %.0f failed a second\n",
           sample_increase(samples, "jobs", "completed") / seconds,
           sample_increase(samples, "jobs", "failed") / seconds);
    printf("batches  %.0f a second, of %.1f jobs; %.0f%% shared, %.0f%% cut to fit\n",
           batches / seconds, ratio(batched, batches),
           100 * ratio(sample_increase(samples, "batches", "shared"), batches),
           100 * ratio(sample_increase(samples, "batches", "cut"), batches));
    printf("latency  %.0f us queued and %.0f us running, on average\n",
           ratio(sample_increase(samples, "jobs", "queued_us"), batched),
           ratio(sample_increase(samples, "jobs", "running_us"), batched));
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
        if (sample_find_same(now, model) == model)
            total += field_number(model, NULL, name) -
                     field_number(sample_find_same(before, model), NULL, name);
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

static bool print_view(const struct sample samples[2])
{
    const double seconds = samples[1].time_s - samples[0].time_s;
    struct screen screen = screen_begin();

    print_totals(samples, seconds);
    screen.rows -= HEAD_LINES + 1 + print_models(samples, seconds);
    screen.rows -= usage_print_users(samples[1].status, samples[0].status,
                                     screen.rows > 3 ? screen.rows / 3 : 1);
    printf("\n");
    client_table_print_head("JOBS/S");
    sample_print_clients(samples, screen);
    return screen_end(screen);
}

static bool watch_daemon(const char *socket, uint64_t delay_ns, uint64_t views)
{
    struct sample samples[2] = {0};
    cubatch *gpu = NULL;

    if (cubatch_connect(socket, &gpu)) {
        print_error("%s", cubatch_last_error());
        return false;
    }

    bool ok = sample_take(&samples[1], gpu);
    for (uint64_t shown = 0; ok && shown < views; shown++) {
        sample_clear(&samples[0]);
        samples[0] = samples[1];
        samples[1] = (struct sample){0};
        /* An interrupted sleep does no harm, because rates use the time that has really passed. */
        clock_sleep(delay_ns);
        ok = sample_take(&samples[1], gpu) && print_view(samples);
    }
    sample_clear(&samples[0]);
    sample_clear(&samples[1]);
    cubatch_close(gpu);
    return ok;
}

static int watch(const char *socket, double delay_s, double count)
{
    const uint64_t delay_ns = (uint64_t)(delay_s * 1e9);
    const uint64_t whole = (uint64_t)count;
    const uint64_t views = count == 0 ? UINT64_MAX : whole + ((double)whole < count);
    const char *folder = daemons_folder(socket);
    const bool ok =
        folder ? top_watch_folder(folder, delay_ns, views) : watch_daemon(socket, delay_ns, views);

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

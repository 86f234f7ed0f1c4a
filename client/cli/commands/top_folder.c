#include "client/cli/commands/top_folder.h"

#include "client/cli/commands/top_sample.h"
#include "client/cli/daemons.h"
#include "client/cli/formats/client_table.h"
#include "client/cli/report.h"
#include "proto/util/clock.h"

#include <stdio.h>
#include <string.h>

/* These are a blank line, the daemon's own, and the one that counts the clients that do not fit. */
#define DAEMON_LINES 3

/* Each daemon of the survey that has no failure has a sample. */
struct round {
    struct survey survey;
    struct sample samples[SURVEY_SOCKETS_MAX];
};

static void round_clear(struct round *round)
{
    for (size_t i = 0; i < round->survey.count; i++)
        sample_clear(&round->samples[i]);
    survey_close(&round->survey);
}

static bool round_take(struct round *round, const char *folder)
{
    if (!daemons_find(&round->survey, folder))
        return false;
    for (size_t i = 0; i < round->survey.count; i++) {
        struct surveyed_daemon *daemon = &round->survey.daemons[i];
        const char *path = daemon->address.sun_path;
        cubatch *gpu = NULL;

        if (!daemon->failure.status &&
            (cubatch_connect(path, &gpu) || !sample_take(&round->samples[i], gpu)))
            (void)failure(&daemon->failure, STATUS_NO_DAEMON, "%s: %s", path, cubatch_last_error());
        cubatch_close(gpu);
    }
    return true;
}

/* Returns the same daemon's earlier sample. It is empty if the daemon is new, or has restarted. */
static struct sample find_earlier(const struct round *earlier, const char *path,
                                  const cJSON *status)
{
    for (size_t i = 0; i < earlier->survey.count; i++) {
        const struct surveyed_daemon *daemon = &earlier->survey.daemons[i];
        const cJSON *before = earlier->samples[i].status;

        if (!daemon->failure.status && strcmp(daemon->address.sun_path, path) == 0 &&
            field_number(before, NULL, "pid") == field_number(status, NULL, "pid") &&
            field_number(before, NULL, "uptime_s") <= field_number(status, NULL, "uptime_s"))
            return earlier->samples[i];
    }
    return (struct sample){0};
}

static void print_daemon(const char *path, const struct sample samples[2])
{
    const cJSON *status = samples[1].status;
    const double seconds = samples[1].time_s - samples[0].time_s;

    print_text(basename(path));
    printf(": %s, %s, %.0f of %.0f MiB", field_text(status, "device"),
           cJSON_IsTrue(field(status, NULL, "ready")) ? "ready" : field_text(status, "reason"),
           field_mebibytes(status, "memory", "used"), field_mebibytes(status, "memory", "budget"));
    if (samples[0].status)
        printf("; %.0f done and %.0f failed a second",
               sample_increase(samples, "jobs", "completed") / seconds,
               sample_increase(samples, "jobs", "failed") / seconds);
    printf("\n");
}

static bool print_view(const struct round *earlier, const struct round *now)
{
    struct screen screen = screen_begin();

    screen.rows = (screen.rows - 2) / (int)now->survey.count - DAEMON_LINES;
    client_table_print_head("JOBS/S");
    for (size_t i = 0; i < now->survey.count; i++) {
        const struct surveyed_daemon *daemon = &now->survey.daemons[i];
        const char *path = daemon->address.sun_path;
        const struct sample samples[2] = {find_earlier(earlier, path, now->samples[i].status),
                                          now->samples[i]};

        printf("\n");
        if (daemon->failure.status) {
            print_text(daemon->failure.message);
            printf("\n");
        } else {
            print_daemon(path, samples);
            sample_print_clients(samples, screen);
        }
    }
    return screen_end(screen);
}

bool top_watch_folder(const char *folder, uint64_t delay_ns, uint64_t views)
{
    struct round rounds[2] = {0};
    bool ok = round_take(&rounds[0], folder);

    for (uint64_t shown = 0; ok && shown < views; shown++) {
        struct round *next = &rounds[(shown + 1) % 2];

        round_clear(next);
        /* An interrupted sleep does no harm, because rates use the time that has really passed. */
        clock_sleep(delay_ns);
        ok = round_take(next, folder) && print_view(&rounds[shown % 2], next);
    }
    round_clear(&rounds[0]);
    round_clear(&rounds[1]);
    return ok;
}

#include "tests/bench/bench.h"

#include "proto/util/json.h"

#include <math.h>
#include <signal.h>

#define REPEAT_MS 300U
#define QUICK_REPEAT_MS 60U
#define QUICK_MEMBERS 3U

static double rounded(double value)
{
    return round(value * 1000) / 1000;
}

static void judge(struct bench *bench, cJSON *object, const char *name, double value,
                  struct target target)
{
    const bool is_judged = bench->has_gpu && !bench->quick && (target.least > 0 || target.most > 0);
    const bool meets = target.most > 0 ? value <= target.most : value >= target.least;

    if (bench->failed)
        return;
    (void)fprintf(bench->table, "%-40s %12.3f", name, value);
    if (is_judged)
        (void)fprintf(bench->table, " %s its target of %s %g", meets ? "meets" : "MISSES",
                      target.most > 0 ? "at most" : "at least", target.least + target.most);
    (void)fprintf(bench->table, "\n");
    bench->failed |= is_judged && !meets && !json_add_string(bench->missed, NULL, name);
    bench->failed |= !cJSON_AddNumberToObject(object, name, rounded(value));
}

void report_ratio(struct bench *bench, const char *name, double ratio, struct target target)
{
    judge(bench, bench->ratios, name, ratio, target);
}

void report_limit(struct bench *bench, const char *name, double value, struct target target)
{
    judge(bench, bench->limits, name, value, target);
}

double report_figure(struct bench *bench, const char *name, struct figure figure, const char *unit)
{
    cJSON *object = cJSON_AddObjectToObject(bench->figures, name);
    const int places = figure.median < 10 ? 2 : figure.median < 1000;

    (void)fprintf(bench->table, "  %-38s %12.*f %s (%.*f to %.*f)\n", name, places, figure.median,
                  unit, places, figure.low, places, figure.high);
    bench->failed |= !cJSON_AddNumberToObject(object, "low", rounded(figure.low)) ||
                     !cJSON_AddNumberToObject(object, "median", rounded(figure.median)) ||
                     !cJSON_AddNumberToObject(object, "high", rounded(figure.high)) ||
                     !cJSON_AddStringToObject(object, "unit", unit);
    return figure.median;
}

bool bench_has(struct bench *bench, bool has, const char *what)
{
    if (!has)
        (void)fprintf(bench->table, "skipped: what needs %s\n", what);
    return has && !bench->failed;
}

static void report_outcome(struct bench *bench, const char *name, const struct outcome *outcome)
{
    char label[96];

    report_figure(bench, name, outcome->rate, "a second");
    bench->failed |=
        !cJSON_AddNumberToObject(cJSON_GetObjectItemCaseSensitive(bench->figures, name), "cpu_us",
                                 rounded(outcome->processor_us));
    for (int i = 0; i < 2 && outcome->is_timed; i++) {
        (void)snprintf(label, sizeof label, "%s_%s", name, i ? "p99" : "median");
        report_figure(bench, label, i ? outcome->p99_us : outcome->median_us, "us");
    }
}

void bench_run(struct bench *bench, struct crowd crowd, const struct trial *trials, unsigned count,
               struct outcome *outcomes)
{
    crowd.repeat_ms = bench->quick      ? QUICK_REPEAT_MS
                      : crowd.repeat_ms ? crowd.repeat_ms
                                        : REPEAT_MS;
    crowd.members = bench->quick && crowd.members > QUICK_MEMBERS ? QUICK_MEMBERS : crowd.members;
    if (!bench->failed && !crowd_measure(&crowd, trials, count, outcomes))
        bench->failed = !load_failed(trials[0].name, "it did not run to its end");
    for (unsigned i = 0; i < count; i++) {
        if (bench->failed)
            outcomes[i] = (struct outcome){0};
        else
            report_outcome(bench, trials[i].name, &outcomes[i]);
    }
}

double bench_measure(struct bench *bench, const char *name, unsigned members, load_call *load,
                     const void *context)
{
    struct outcome outcome;

    bench_run(bench, (struct crowd){.members = members}, &(struct trial){name, load, context}, 1,
              &outcome);
    return outcome.rate.median;
}

bool bench_start_daemon(struct bench *bench, const char *options)
{
    if (!bench->failed && !test_daemon_start(&bench->daemon, bench->backend, options))
        bench->failed = !load_failed("the daemon", "it did not start");
    return !bench->failed;
}

void bench_stop_daemon(struct bench *bench)
{
    if (test_daemon_number(&bench->daemon, "worker", "restarts") != 0)
        bench->failed = !load_failed("the daemon", "its worker was replaced");
    bench->failed |= !test_daemon_stop(&bench->daemon, SIGTERM);
}

struct through_cubatch bench_through(const struct bench *bench, unsigned depth)
{
    return (struct through_cubatch){.socket = bench->daemon.socket,
                                    .depth = bench->quick ? 1 + depth / 8 : depth,
                                    .quick = bench->quick};
}

double bench_measure_cubatch(struct bench *bench, const char *name, unsigned members,
                             load_call *load, unsigned depth)
{
    if (!bench_start_daemon(bench, NULL))
        return 0;

    const struct through_cubatch settings = bench_through(bench, depth);
    const double rate = bench_measure(bench, name, members, load, &settings);
    (void)fprintf(bench->table, "  %-38s %12.1f jobs a batch\n", "",
                  test_daemon_number(&bench->daemon, "batches", "jobs") /
                      test_daemon_number(&bench->daemon, "batches", "launched"));
    bench_stop_daemon(bench);
    return rate;
}

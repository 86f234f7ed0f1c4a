/* What the daemon costs: to reach, to leave idle, and to give ten times as much. */
#include "proto/util/clock.h"
#include "tests/bench/bench.h"
#include "tests/support/reference.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLIENTS 1000U
#define ITEMS 200000U
#define SLACK 1.25

enum {
    SUPERVISOR,
    WORKER,
    SPARE,
    DAEMON_PROCESSES
};

static void find_processes(struct bench *bench, pid_t pids[DAEMON_PROCESSES])
{
    pids[SUPERVISOR] = bench->daemon.pid;
    pids[WORKER] = (pid_t)test_daemon_number(&bench->daemon, "worker", "pid");
    pids[SPARE] = (pid_t)test_daemon_number(&bench->daemon, "worker", "spare_pid");
}

/* Of all their threads. */
static double processor_s(struct bench *bench, const pid_t pids[DAEMON_PROCESSES])
{
    double seconds = 0;

    for (int i = 0; i < DAEMON_PROCESSES && pids[i] > 0; i++) {
        struct timespec spent = {0};
        clockid_t clock = 0;

        bench->failed |= clock_getcpuclockid(pids[i], &clock) || clock_gettime(clock, &spent) < 0;
        seconds += (double)spent.tv_sec + (double)spent.tv_nsec / NS_PER_S;
    }
    return seconds;
}

/* Of the supervisor, the worker and this process, which is the client. */
static double resident_mib(struct bench *bench, const pid_t pids[DAEMON_PROCESSES])
{
    const pid_t counted[] = {pids[SUPERVISOR], pids[WORKER], getpid()};
    double pages = 0;

    for (int i = 0; i < 3; i++) {
        char text[128];

        (void)snprintf(text, sizeof text, "/proc/%d/statm", counted[i]);
        FILE *file = fopen(text, "re");
        bench->failed |= !file || !fgets(text, sizeof text, file);
        bench->failed |= file && fclose(file) != 0;
        pages += strtod(text + strcspn(text, " "), NULL);
    }
    return pages * (double)sysconf(_SC_PAGESIZE) / MIB;
}

void case_connect(struct bench *bench)
{
    const struct through_cubatch settings = bench_through(bench, 1);
    struct outcome outcome;

    if (!bench_start_daemon(bench, NULL))
        return;
    bench_run(bench, (struct crowd){.members = 1},
              &(struct trial){"connect", load_connecting, &settings}, 1, &outcome);
    report_limit(bench, "connect_to_result_ms", outcome.median_us.median / 1000, AT_MOST(5));
    bench_stop_daemon(bench);
}

/* With connections open, each of which has had a job. */
void case_idle(struct bench *bench)
{
    const unsigned window_ms = bench->quick ? 20 : 600;
    cubatch *connections[PROCESSES] = {0};
    pid_t pids[DAEMON_PROCESSES];
    double percents[REPEATS];

    if (!bench_start_daemon(bench, NULL))
        return;
    bench->failed |= !connections_open(bench->daemon.socket, connections, PROCESSES);
    /* The spare is still starting. */
    sleep_ms(3 * window_ms);
    find_processes(bench, pids);
    for (int i = 0; i < REPEATS; i++) {
        const double before = processor_s(bench, pids);

        sleep_ms(window_ms);
        percents[i] = (processor_s(bench, pids) - before) * 1e5 / window_ms;
    }
    report_limit(bench, "idle_percent_of_a_core",
                 report_figure(bench, "idle", figure_of(percents), "%"), AT_MOST(0.5));
    connections_close(connections, PROCESSES);
    bench_stop_daemon(bench);
}

struct cost {
    double ms;
    double mib; /* resident at the height of the load */
};

static double ms_since(uint64_t since_ns)
{
    return (double)(clock_now_ns() - since_ns) / NS_PER_MS;
}

/* They connect, and then each in turn runs ten more jobs. */
static struct cost add_clients(struct bench *bench, unsigned count, const pid_t *pids)
{
    static cubatch *connections[CLIENTS];
    const struct cubatch_job job = {.input = {{.data = "b", .size = 1}}};
    const uint64_t since_ns = clock_now_ns();
    struct cubatch_result result;

    bench->failed |= !connections_open(bench->daemon.socket, connections, count);
    for (unsigned i = 0; i < 10 * count && !bench->failed; i++)
        if (cubatch_run(connections[i % count], "stats", &job, &result) ||
            result.record.stats.sum != 'b')
            bench->failed = !load_failed("one of many clients", "its job went wrong");

    const double mib = resident_mib(bench, pids);
    connections_close(connections, count);
    while (!bench->failed && test_daemon_number(&bench->daemon, "regions", "count") > 0)
        sleep_ms(1);
    return (struct cost){ms_since(since_ns), mib};
}

/* One call, on ordinary memory. Its arrays are written before the clock starts: malloc reuses the
 * pages of small ones and not of large ones, so only the large would pay for page faults. */
static struct cost add_items(struct bench *bench, unsigned count, const pid_t *pids)
{
    static uint8_t bytes[2 * SMALL_BYTES];
    struct cubatch_job *jobs = calloc(count, sizeof *jobs);
    struct cubatch_result *results = calloc(count, sizeof *results);
    cubatch *gpu = NULL;

    make_long_bytes(bytes, sizeof bytes);
    for (unsigned i = 0; jobs && results && i < count; i++) {
        jobs[i].input[0] = (struct cubatch_input){.data = bytes + i % 61, .size = 1 + i % 251};
        results[i].status = -1;
    }

    const uint64_t since_ns = clock_now_ns();
    bool right = jobs && results && !cubatch_connect(bench->daemon.socket, &gpu) &&
                 !cubatch_run_many(gpu, "stats", jobs, count, results);
    const double ms = ms_since(since_ns);

    for (unsigned i = 0; right && i < count; i++) {
        const struct cubatch_stats expected =
            reference_stats(jobs[i].input[0].data, jobs[i].input[0].size);

        right = stats_are_equal(&results[i].record.stats, &expected);
    }
    if (!right)
        bench->failed = !load_failed("many items", "they went wrong");

    const double mib = resident_mib(bench, pids);
    cubatch_close(gpu);
    free(results);
    free(jobs);
    return (struct cost){ms, mib};
}

static void grow_tenfold(struct bench *bench, const char *what, unsigned most,
                         struct cost (*add)(struct bench *, unsigned, const pid_t *))
{
    pid_t pids[DAEMON_PROCESSES];
    double ms[2] = {0};
    double mib[2] = {0};
    char label[64];

    if (!bench_start_daemon(bench, NULL))
        return;
    find_processes(bench, pids);

    /* Or memory that earlier cases freed would be used again, and not be counted. */
    malloc_trim(0);
    const double idle_mib = resident_mib(bench, pids);
    for (int large = 0; large < 2; large++) {
        const unsigned count = most / (large ? 1 : 10) / (bench->quick ? 20 : 1);
        double repeats[REPEATS];

        for (int i = 0; i < REPEATS; i++) {
            const struct cost cost = add(bench, count, pids);

            repeats[i] = cost.ms;
            mib[large] = fmax(mib[large], cost.mib - idle_mib);
        }
        (void)snprintf(label, sizeof label, "%u_%s", count, what);
        ms[large] = report_figure(bench, label, figure_of(repeats), "ms");
        (void)snprintf(label, sizeof label, "%u_%s_mib", count, what);
        report_limit(bench, label, mib[large], NO_TARGET);
    }
    (void)snprintf(label, sizeof label, "time_of_tenfold_%s", what);
    report_ratio(bench, label, ms[1] / ms[0], AT_MOST(10 * SLACK));
    (void)snprintf(label, sizeof label, "memory_of_tenfold_%s", what);
    report_ratio(bench, label, mib[1] / mib[0], AT_MOST(10 * SLACK));
    bench_stop_daemon(bench);
}

void case_scale(struct bench *bench)
{
    grow_tenfold(bench, "clients", CLIENTS, add_clients);
    grow_tenfold(bench, "items", ITEMS, add_items);
}

/* cubatch-bench: cubatch beside direct CUDA and the link's ceiling, as ratios within one run. */
#include "proto/bounds.h"
#include "proto/json.h"
#include "tests/bench/loads.h"
#include "tests/bench/stalls.h"
#include "tests/bench/watcher.h"
#include "tests/support/daemon.h"

#include <getopt.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_USAGE 2
#define EXIT_MISSED 3

static const char help[] =
    "Usage: cubatch-bench [--backend cuda|cpu] [--quick] [--json] [CASE]...\n\n"
    "Starts a private daemon, checks its results, and times it beside direct CUDA.\n"
    "The cases are small, latency, video, python, motion, kernel, budget_item, budget_ragged,\n"
    "budget_video and recovery, which makes 15 faults on the GPU. With none named, it\n"
    "runs them all.\n\n"
    "  --backend cpu  times cubatch alone: there is nothing to compare it with\n"
    "  --quick        checks that everything runs, too briefly to judge the targets\n"
    "  --json         the figures and the ratios as one object\n\n"
    "Exit status: 0 done, 1 a wrong result or an error, 2 usage, 3 a missed target, 77 no GPU.\n";

#define STALL_ALLOWANCE_MS 1500
#define BUDGET_BYTES (256 * MIB)
#define BUDGET_OPTION "--device-memory 256M"

struct bench;

struct bench_case {
    const char *name;
    load_call *load;
    unsigned members;
    unsigned depth;
    void (*compare)(struct bench *bench, double rate);
    bool against_budget;
    bool needs_gpu;
};

struct bench {
    const char *backend;
    bool quick;
    FILE *table;
    cJSON *figures;
    cJSON *ratios;
    bool failed;
    bool missed;
};

static bool has_baselines(const struct bench *bench)
{
    return strcmp(bench->backend, "cuda") == 0;
}

static void report_rate(struct bench *bench, const char *name, const struct rate *rate)
{
    cJSON *figure = cJSON_AddObjectToObject(bench->figures, name);

    (void)fprintf(bench->table, "%-36s %10.0f a second (%.0f to %.0f), %.1f us of CPU each\n", name,
                  rate->median, rate->low, rate->high, rate->processor_us);
    bench->failed |=
        !cJSON_AddNumberToObject(figure, "low", round(rate->low)) ||
        !cJSON_AddNumberToObject(figure, "median", round(rate->median)) ||
        !cJSON_AddNumberToObject(figure, "high", round(rate->high)) ||
        !cJSON_AddNumberToObject(figure, "cpu_us", round(rate->processor_us * 10) / 10);
}

/* Returns the median rate. */
static double measure(struct bench *bench, const char *name, unsigned members, load_call *load,
                      const void *context)
{
    struct rate rate = {0};

    members = bench->quick && members > 2 ? 2 : members;
    bench->failed |= !crowd_measure(members, bench->quick ? 100 : 1000, load, context, &rate);
    report_rate(bench, name, &rate);
    return rate.median;
}

static void report_memory(struct bench *bench, const struct test_daemon *daemon,
                          struct watcher *watcher, bool budgeted)
{
    const double peak = test_daemon_number(daemon, "memory", "peak");
    uint64_t fall = 0;

    (void)fprintf(bench->table, "%-36s %10.0f MiB at the peak, %.0f batches cut", "", peak / MIB,
                  test_daemon_number(daemon, "batches", "cut"));
    if (has_baselines(bench)) {
        bench->failed |= !watcher_stop(watcher, &fall);
        (void)fprintf(bench->table, "; another process saw %.0f MiB", (double)fall / MIB);
    }
    (void)fprintf(bench->table, "\n");
    bench->missed |= budgeted && peak > BUDGET_BYTES;
}

/* Each has a daemon of its own, so that none holds a context while a baseline runs. */
static double measure_cubatch(struct bench *bench, const struct bench_case *chosen, bool budgeted)
{
    struct test_daemon daemon;
    struct watcher watcher = {0};
    char name[64];

    (void)snprintf(name, sizeof name, "%s_cubatch%s", chosen->name, budgeted ? "_in_256_mib" : "");
    if (!test_daemon_start(&daemon, bench->backend, budgeted ? BUDGET_OPTION : NULL)) {
        bench->failed = !load_failed(name, "the daemon did not start");
        return 0;
    }
    bench->failed |= chosen->against_budget && has_baselines(bench) && !watcher_start(&watcher);

    const struct through_cubatch settings = {
        daemon.socket, bench->quick ? 1 + chosen->depth / 8 : chosen->depth, bench->quick};
    const double rate = measure(bench, name, chosen->members, chosen->load, &settings);

    (void)fprintf(bench->table, "%-36s %10.1f jobs a batch\n", "",
                  test_daemon_number(&daemon, "batches", "jobs") /
                      test_daemon_number(&daemon, "batches", "launched"));
    if (chosen->against_budget)
        report_memory(bench, &daemon, &watcher, budgeted);
    bench->failed |= test_daemon_number(&daemon, "worker", "restarts") != 0;
    bench->failed |= !test_daemon_stop(&daemon, SIGTERM);
    return rate;
}

/* A target of 0 is none. */
static void report_ratio(struct bench *bench, const char *name, double ratio, double target)
{
    const bool judged = target > 0 && !bench->quick;

    (void)fprintf(bench->table, "%-36s %10.2f", name, ratio);
    if (judged)
        (void)fprintf(bench->table, " %s its target of %g", ratio >= target ? "meets" : "MISSES",
                      target);
    (void)fprintf(bench->table, "\n\n");
    bench->missed |= judged && !(ratio >= target);
    bench->failed |= !cJSON_AddNumberToObject(bench->ratios, name, round(ratio * 1000) / 1000);
}

#ifdef CUBATCH_HAVE_CUDA
static double best_direct(struct bench *bench, const char *name, unsigned members, unsigned depth,
                          bool batched)
{
    double best = 0;

    for (int in_place = 0; in_place < 2; in_place++) {
        char label[64];

        (void)snprintf(label, sizeof label, "%s_direct_%s%s", name, batched ? "batched_" : "",
                       in_place ? "in_place" : "copy");
        best = fmax(best, measure(bench, label, members, load_small_direct,
                                  &(struct direct){in_place, batched, depth}));
    }
    return best;
}

static void compare_small(struct bench *bench, double rate)
{
    const double each = best_direct(bench, "small", 12, SMALL_DEPTH_MAX, false);
    const double batched = best_direct(bench, "small", 12, SMALL_DEPTH_MAX, true);

    report_ratio(bench, "small_vs_processes", rate / fmax(each, batched), 10);
}

/* As time over time, so less is better. */
static void compare_latency(struct bench *bench, double rate)
{
    report_ratio(bench, "mean_latency_vs_direct", best_direct(bench, "latency", 1, 1, false) / rate,
                 0);
}

/* The ceiling is the higher of two: long copies at full rate both ways, over the bytes that a
 * frame sends up, and copies of just the frame's and the tensor's sizes. */
static void compare_video(struct bench *bench, double rate)
{
    const struct link_copies even = {16 * MIB, 16 * MIB};
    const struct link_copies frames = {VIDEO_IN_BYTES, VIDEO_OUT_BYTES};
    const double each_way = measure(bench, "link_16_mib_each_way", 1, load_link, &even) * 16 * MIB;
    const double ceiling = fmax(each_way / (double)frames.up_bytes,
                                measure(bench, "link_frame_up_tensor_down", 1, load_link, &frames));

    (void)fprintf(bench->table, "%-36s %10.1f GB/s each way\n", "", each_way / 1e9);
    report_ratio(bench, "video_vs_link", rate / ceiling, 0.6);
}

/* The ceiling is the higher of long copies and copies of one frame's luma, with none coming back.
 */
static void compare_motion(struct bench *bench, double rate)
{
    const struct link_copies longest = {16 * MIB, 0};
    const struct link_copies luma = {(uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT, 0};
    const double ceiling = fmax(measure(bench, "link_16_mib_up", 1, load_link, &longest) * 16 *
                                    MIB / (double)luma.up_bytes,
                                measure(bench, "link_luma_up", 1, load_link, &luma));
    const double opencv = measure(bench, "motion_opencv", (unsigned)sysconf(_SC_NPROCESSORS_ONLN),
                                  load_script, &(struct script){"opencv.py", {"motion"}});

    report_ratio(bench, "motion_vs_opencv", rate / opencv, 0);
    report_ratio(bench, "motion_vs_link", rate / ceiling, 0.75);
}
#define COMPARE(call) call
#else
#define COMPARE(call) NULL
#endif

static const struct bench_case stats_beside_kernel = {
    "kernel_stats", load_small_through_cubatch, 12, SMALL_DEPTH_MAX, NULL, false, true};

static void compare_kernel(struct bench *bench, double rate)
{
    report_ratio(bench, "kernel_vs_stats",
                 rate / measure_cubatch(bench, &stats_beside_kernel, false), 0.5);
}

static void compare_python(struct bench *bench, double rate)
{
    static const struct bench_case shared = {
        "python_shared", load_video_through_python, 12, VIDEO_DEPTH, NULL, false, true};
    static const struct bench_case copied = {
        "python_copied", load_video_through_python_copied, 12, VIDEO_DEPTH, NULL, false, true};

    report_ratio(bench, "python_vs_c", measure_cubatch(bench, &shared, false) / rate, 0.8);
    report_ratio(bench, "python_copied_vs_c", measure_cubatch(bench, &copied, false) / rate, 0);
}

static void measure_recovery(struct bench *bench)
{
    const unsigned repeats = bench->quick ? 1 : STALL_REPEATS;
    double stalls_ms[STALL_KINDS][STALL_REPEATS] = {0};
    struct test_daemon daemon;
    double worst_ms = 0;

    if (!test_daemon_start(&daemon, bench->backend, NULL)) {
        bench->failed = !load_failed("recovery", "the daemon did not start");
        return;
    }
    bench->failed |= !stalls_measure(&daemon, repeats, stalls_ms);
    bench->failed |= !test_daemon_stop(&daemon, SIGTERM);
    for (int kind = 0; kind < STALL_KINDS; kind++) {
        char name[64];

        (void)snprintf(name, sizeof name, "stall_ms_%s", stall_names[kind]);
        (void)fprintf(bench->table, "%-36s", name);
        for (unsigned i = 0; i < repeats; i++) {
            stalls_ms[kind][i] = round(stalls_ms[kind][i]);
            worst_ms = fmax(worst_ms, stalls_ms[kind][i]);
            (void)fprintf(bench->table, " %6.0f", stalls_ms[kind][i]);
        }
        (void)fprintf(bench->table, "\n");
        bench->failed |=
            !json_add(bench->figures, name, cJSON_CreateDoubleArray(stalls_ms[kind], (int)repeats));
    }
    report_ratio(bench, "allowance_vs_worst_stall", STALL_ALLOWANCE_MS / worst_ms, 1);
}

static const struct bench_case cases[] = {
    {"small", load_small_through_cubatch, 12, SMALL_DEPTH_MAX, COMPARE(compare_small), false,
     false},
    {"latency", load_small_through_cubatch, 1, 1, COMPARE(compare_latency), false, false},
    {"video", load_video_through_cubatch, 12, VIDEO_DEPTH, COMPARE(compare_video), false, false},
    {"python", load_video_through_cubatch, 12, VIDEO_DEPTH, compare_python, false, true},
    {"motion", load_motion, 32, 3, COMPARE(compare_motion), false, false},
    {"kernel", load_small_through_kernel, 12, SMALL_DEPTH_MAX, compare_kernel, false, true},
    {"budget_item", load_one_huge_item, 1, 1, NULL, true, false},
    {"budget_ragged", load_ragged_items, 1, 1, NULL, true, false},
    {"budget_video", load_growing_frames, 12, 8, NULL, true, false},
    {"recovery", NULL, 0, 0, NULL, false, true},
};

enum {
    CASE_COUNT = sizeof cases / sizeof cases[0]
};

/* Returns a bit for each case named, or 0 if a name is unknown. */
static unsigned choose_cases(int count, char **names)
{
    unsigned chosen = count ? 0 : ~0U;

    for (int i = 0; i < count; i++) {
        unsigned index = 0;

        while (index < CASE_COUNT && strcmp(cases[index].name, names[i]) != 0)
            index++;
        if (index == CASE_COUNT)
            return 0;
        chosen |= 1U << index;
    }
    return chosen;
}

static int run(struct bench *bench, unsigned chosen, bool as_json)
{
    cJSON *report = cJSON_CreateObject();
    size_t length = 0;

    bench->table = as_json ? stderr : stdout;
    bench->figures = cJSON_AddObjectToObject(report, "figures");
    bench->ratios = cJSON_AddObjectToObject(report, "ratios");
    for (unsigned i = 0; i < CASE_COUNT && !bench->failed; i++) {
        if (!(chosen >> i & 1))
            continue;
        if (cases[i].needs_gpu && !has_baselines(bench)) {
            (void)fprintf(bench->table, "skipped: %s needs the GPU\n\n", cases[i].name);
            continue;
        }
        if (!cases[i].load) {
            measure_recovery(bench);
            continue;
        }
        const double rate = measure_cubatch(bench, &cases[i], false);
        char name[64];

        (void)snprintf(name, sizeof name, "%s_vs_free", cases[i].name);
        if (cases[i].against_budget)
            report_ratio(bench, name, measure_cubatch(bench, &cases[i], true) / rate,
                         has_baselines(bench) ? 0.8 : 0);
        else if (has_baselines(bench) && cases[i].compare)
            cases[i].compare(bench, rate);
        else
            (void)fprintf(bench->table, "skipped: the baselines need the GPU\n\n");
    }

    char *line = as_json && !bench->failed ? json_print_line(report, &length) : NULL;
    bench->failed |= as_json && (!line || fputs(line, stdout) < 0);
    free(line);
    cJSON_Delete(report);
    if (bench->failed)
        return !load_failed("failed", "the figures above do not count");
    return bench->missed ? EXIT_MISSED : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"backend", required_argument, NULL, 'b'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct bench bench = {.backend = "cuda"};
    bool as_json = false;
    int option = 0;

    while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1 && option != 'h' &&
           option != '?') {
        bench.backend = option == 'b' ? optarg : bench.backend;
        bench.quick |= option == 'q';
        as_json |= option == 'j';
    }

    const unsigned chosen = choose_cases(argc - optind, argv + optind);
    if (option != -1 || !chosen || (!has_baselines(&bench) && strcmp(bench.backend, "cpu") != 0)) {
        (void)fputs(help, option == 'h' ? stdout : stderr);
        return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
    }
    return backend_is_missing(bench.backend) ? EXIT_SKIPPED : run(&bench, chosen, as_json);
}

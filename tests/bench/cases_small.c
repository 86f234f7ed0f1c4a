/* The cases of 4 KiB jobs. */
#include "tests/bench/bench.h"
#include "tests/bench/watcher.h"

#include <math.h>

static const struct way {
    const char *name;
    struct direct settings;
} ways[] = {
    {"copy", {.streams = DIRECT_STREAMS}},
    {"in_place", {.in_place = true, .streams = DIRECT_STREAMS}},
    {"spinning", {.in_place = true, .spins = true, .streams = DIRECT_STREAMS}},
    /* These differ from those only with many jobs in flight. */
    {"one_stream", {.in_place = true, .streams = 1}},
    {"batched_copy", {.batched = true, .streams = 1}},
    {"batched_spinning", {.in_place = true, .batched = true, .spins = true, .streams = 1}},
};

enum {
    WAYS = sizeof ways / sizeof ways[0],
    LONE_JOB_WAYS = 3,
    FIRST_BATCHED_WAY = 4
};

struct peers {
    char names[WAYS][64];
    struct direct settings[WAYS];
    struct trial trials[WAYS + 1];
    struct outcome outcomes[WAYS + 1];
    unsigned count;
};

static void list_peers(struct peers *peers, const char *name, const char *kind, unsigned depth)
{
    peers->count = depth > 1 ? WAYS : LONE_JOB_WAYS;
    for (unsigned i = 0; i < peers->count; i++) {
        (void)snprintf(peers->names[i], sizeof peers->names[i], "%s_%s_%s", name, kind,
                       ways[i].name);
        peers->settings[i] = ways[i].settings;
        peers->settings[i].depth = depth;
        peers->trials[i] = (struct trial){peers->names[i], load_small_direct, &peers->settings[i]};
    }
}

/* Reports cubatch's rate over the best with a launch for each job. A process whose jobs are all of
 * one kind and ready at once can batch them itself, and that has a ratio of its own. */
static void compare(struct bench *bench, const char *name, const char *kind, struct crowd crowd,
                    unsigned depth, double rate, struct target target, struct target over_batched)
{
    static struct peers peers;
    double best[2] = {0};
    char label[64];

    list_peers(&peers, name, kind, depth);
    bench_run(bench, crowd, peers.trials, peers.count, peers.outcomes);
    for (unsigned i = 0; i < peers.count; i++) {
        double *kept = &best[ways[i].settings.batched];

        *kept = fmax(*kept, peers.outcomes[i].rate.median);
    }
    for (int batched = 0; batched <= (depth > 1); batched++) {
        (void)snprintf(label, sizeof label, "%s_vs_%s%s", name, kind, batched ? "_batched" : "");
        report_ratio(bench, label, rate / best[batched], batched ? over_batched : target);
    }
}

/* Returns cubatch's rate. */
static double compare_with_all(struct bench *bench, const char *name, unsigned depth,
                               struct target over_processes, struct target over_mps)
{
    const struct crowd processes = {.members = PROCESSES, .repeat_ms = 250};
    const struct crowd threads = {.members = PROCESSES, .are_threads = true, .repeat_ms = 250};
    struct mps mps;
    char label[64];

    (void)snprintf(label, sizeof label, "%s_cubatch", name);
    const double rate =
        bench_measure_cubatch(bench, label, PROCESSES, load_small_through_cubatch, depth);
    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return rate;
    compare(bench, name, "threads", threads, depth, rate, NO_TARGET, NO_TARGET);
    compare(bench, name, "processes", processes, depth, rate, over_processes, over_processes);
    if (bench_has(bench, mps_is_installed(), "MPS") && !(bench->failed = !mps_start(&mps))) {
        compare(bench, name, "mps", processes, depth, rate, over_mps, NO_TARGET);
        bench->failed |= !mps_stop(&mps);
    }
    return rate;
}

void case_small(struct bench *bench)
{
    const struct link_copies up = {16 * MIB, 0};
    const double rate = compare_with_all(bench, "small", SMALL_DEPTH, AT_LEAST(10), AT_LEAST(7));

    if (bench->has_gpu)
        report_ratio(bench, "small_vs_link",
                     rate * SMALL_BYTES / (double)up.up_bytes /
                         bench_measure(bench, "small_link_16_mib_up", 1, load_link, &up),
                     NO_TARGET);
}

/* Rates are in items. The peers are those that batch their own items, as a stack does. */
void case_stacked(struct bench *bench)
{
    static struct peers peers;
    const double rate =
        bench_measure_cubatch(bench, "stacked_cubatch", PROCESSES, load_small_stacked, SMALL_DEPTH);
    struct mps mps;
    double best = 0;

    if (!bench_has(bench, bench->has_gpu, "the GPU") ||
        !bench_has(bench, mps_is_installed(), "MPS") || (bench->failed = !mps_start(&mps)))
        return;
    list_peers(&peers, "stacked", "mps", SMALL_DEPTH);
    bench_run(bench, (struct crowd){.members = PROCESSES}, peers.trials + FIRST_BATCHED_WAY,
              WAYS - FIRST_BATCHED_WAY, peers.outcomes);
    for (unsigned i = 0; i < WAYS - FIRST_BATCHED_WAY; i++)
        best = fmax(best, peers.outcomes[i].rate.median);
    report_ratio(bench, "stacked_vs_mps_batched", rate / best, AT_LEAST(0.9));
    bench->failed |= !mps_stop(&mps);
}

void case_sync(struct bench *bench)
{
    compare_with_all(bench, "sync", 1, NO_TARGET, AT_LEAST(1));
}

/* One process goes through cubatch, and then uses CUDA itself. */
void case_latency(struct bench *bench)
{
    static struct peers peers;
    const struct through_cubatch settings = bench_through(bench, 1);
    double best = INFINITY;

    if (!bench_start_daemon(bench, NULL))
        return;
    list_peers(&peers, "latency", "direct", 1);
    peers.count = bench_has(bench, bench->has_gpu, "the GPU") ? peers.count : 0;
    peers.trials[peers.count] = peers.trials[0];
    peers.trials[0] = (struct trial){"latency_cubatch", load_small_through_cubatch, &settings};
    bench_run(bench, (struct crowd){.members = 1}, peers.trials, peers.count + 1, peers.outcomes);
    for (unsigned i = 1; i <= peers.count; i++)
        best = fmin(best, peers.outcomes[i].median_us.median);
    if (peers.count)
        report_ratio(bench, "latency_vs_direct", peers.outcomes[0].median_us.median / best,
                     AT_MOST(1.2));
    bench_stop_daemon(bench);
}

/* Where the kernel puts the worker can cost it a third of its speed. So the same processes take
 * each side three times in turn, and the best of each counts. */
void case_crowd(struct bench *bench)
{
    struct through_cubatch settings[] = {bench_through(bench, SMALL_DEPTH),
                                         bench_through(bench, SMALL_DEPTH)};
    static struct outcome outcomes[2 * REPEATS];
    struct trial trials[2 * REPEATS];
    char names[2 * REPEATS][32];
    double best[2] = {0};

    if (!bench_start_daemon(bench, NULL))
        return;
    settings[1].idle = bench->quick ? IDLE_MAX / 20 : IDLE_MAX;
    for (int i = 0; i < 2 * REPEATS; i++) {
        (void)snprintf(names[i], sizeof names[i], "crowd_%s_%d", i % 2 ? "with" : "without",
                       i / 2 + 1);
        trials[i] = (struct trial){names[i], load_small_through_cubatch, &settings[i % 2]};
    }
    bench_run(bench, (struct crowd){.members = PROCESSES, .repeat_ms = 200}, trials, 2 * REPEATS,
              outcomes);
    for (int i = 0; i < 2 * REPEATS; i++)
        best[i % 2] = fmax(best[i % 2], outcomes[i].rate.median);
    report_ratio(bench, "crowd_vs_twelve", best[1] / best[0], AT_LEAST(0.9));
    bench_stop_daemon(bench);
}

/* Another process sees how far the GPU's free memory falls. */
void case_memory(struct bench *bench)
{
    const struct direct direct = {.in_place = true, .streams = 1, .depth = SMALL_DEPTH};
    uint64_t falls[2] = {0};

    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;
    for (int peer = 0; peer < 2; peer++) {
        struct watcher watcher;

        bench->failed |= !watcher_start(&watcher);
        if (peer)
            bench_measure(bench, "memory_processes", PROCESSES, load_small_direct, &direct);
        else
            bench_measure_cubatch(bench, "memory_cubatch", PROCESSES, load_small_through_cubatch,
                                  SMALL_DEPTH);
        bench->failed |= !watcher_stop(&watcher, &falls[peer]);
        report_limit(bench, peer ? "memory_processes_mib" : "memory_cubatch_mib",
                     (double)falls[peer] / MIB, NO_TARGET);
    }
    report_ratio(bench, "memory_vs_processes", (double)falls[0] / (double)falls[1], AT_MOST(0.15));
}

void case_kernel(struct bench *bench)
{
    const struct through_cubatch settings = bench_through(bench, SMALL_DEPTH);

    if (!bench_has(bench, bench->has_gpu, "the GPU") || !bench_start_daemon(bench, NULL))
        return;

    const double kernel =
        bench_measure(bench, "kernel_cubatch", PROCESSES, load_small_through_kernel, &settings);
    const double stats = bench_measure(bench, "kernel_stats_cubatch", PROCESSES,
                                       load_small_through_cubatch, &settings);
    report_ratio(bench, "kernel_vs_stats", kernel / stats, AT_LEAST(0.5));
    bench_stop_daemon(bench);
}

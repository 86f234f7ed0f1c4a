/* Too little memory, and faults. */
#include "proto/util/json.h"
#include "tests/bench/bench.h"
#include "tests/bench/stalls.h"
#include "tests/bench/watcher.h"

#include <math.h>
#include <signal.h>

#define STALL_ALLOWANCE_MS 1500
#define BUDGET_MIB 256
#define BUDGET_OPTION "--device-memory 256M"

static double measure_with_peak(struct bench *bench, const char *name, unsigned members,
                                load_call *load, unsigned depth, bool budgeted)
{
    const struct through_cubatch settings = bench_through(bench, depth);
    const char *suffix = budgeted ? "_in_256_mib" : "";
    struct watcher watcher = {0};
    uint64_t fall = 0;
    char label[96];

    if (!bench_start_daemon(bench, budgeted ? BUDGET_OPTION : NULL))
        return 0;
    bench->failed |= bench->has_gpu && !watcher_start(&watcher);
    (void)snprintf(label, sizeof label, "%s_cubatch%s", name, suffix);
    const double rate = bench_measure(bench, label, members, load, &settings);

    (void)snprintf(label, sizeof label, "%s%s_peak_mib", name, suffix);
    report_limit(bench, label, test_daemon_number(&bench->daemon, "memory", "peak") / MIB,
                 budgeted ? AT_MOST(BUDGET_MIB) : NO_TARGET);
    if (bench->has_gpu) {
        bench->failed |= !watcher_stop(&watcher, &fall);
        (void)snprintf(label, sizeof label, "%s%s_seen_mib", name, suffix);
        report_limit(bench, label, (double)fall / MIB, NO_TARGET);
    }
    bench_stop_daemon(bench);
    return rate;
}

static void compare_with_free(struct bench *bench, const char *name, unsigned members,
                              load_call *load, unsigned depth)
{
    const double unlimited = measure_with_peak(bench, name, members, load, depth, false);
    const double budgeted = measure_with_peak(bench, name, members, load, depth, true);
    char label[64];

    (void)snprintf(label, sizeof label, "%s_vs_free", name);
    report_ratio(bench, label, budgeted / unlimited, AT_LEAST(0.8));
}

void case_budget_item(struct bench *bench)
{
    compare_with_free(bench, "budget_item", 1, load_one_huge_item, 1);
}

void case_budget_ragged(struct bench *bench)
{
    compare_with_free(bench, "budget_ragged", 1, load_ragged_items, 1);
}

void case_budget_video(struct bench *bench)
{
    compare_with_free(bench, "budget_video", PROCESSES, load_growing_frames, 8);
}

void case_recovery(struct bench *bench)
{
    const unsigned repeats = bench->quick ? 1 : STALL_REPEATS;
    double stalls_ms[STALL_KINDS][STALL_REPEATS] = {0};
    double worst_ms = 0;

    if (!bench_has(bench, bench->has_gpu, "the GPU") || !bench_start_daemon(bench, NULL))
        return;

    const struct stall_plan plan = {stream_frames, bench->daemon.socket, STALL_KINDS, repeats};
    bench->failed |= !stalls_measure(&bench->daemon, &plan, stalls_ms);
    bench->failed |= !test_daemon_stop(&bench->daemon, SIGTERM);
    for (int kind = 0; kind < STALL_KINDS; kind++) {
        char name[64];

        (void)snprintf(name, sizeof name, "stall_ms_%s", stall_names[kind]);
        (void)fprintf(bench->table, "  %-38s", name);
        for (unsigned i = 0; i < repeats; i++) {
            stalls_ms[kind][i] = round(stalls_ms[kind][i]);
            worst_ms = fmax(worst_ms, stalls_ms[kind][i]);
            (void)fprintf(bench->table, " %6.0f", stalls_ms[kind][i]);
        }
        (void)fprintf(bench->table, "\n");
        bench->failed |=
            !json_add(bench->figures, name, cJSON_CreateDoubleArray(stalls_ms[kind], (int)repeats));
    }
    report_ratio(bench, "allowance_vs_worst_stall", STALL_ALLOWANCE_MS / worst_ms, AT_LEAST(1));
}

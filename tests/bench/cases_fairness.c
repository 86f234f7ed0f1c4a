/* What clients do to each other. */
#include "tests/bench/bench.h"

#include <math.h>

#define FLOOD_DEPTH 32U
#define COSTLY_CLIENTS 4U

/* How long the first member's jobs take. */
static void report_waits(struct bench *bench, const char *name, struct crowd crowd,
                         const struct trial *members, double most_ms)
{
    struct outcome outcome;
    char label[64];

    bench_run(bench, crowd, &(struct trial){name, load_by_member, members}, 1, &outcome);
    (void)snprintf(label, sizeof label, "%s_p99_ms", name);
    report_limit(bench, label, outcome.p99_us.high / 1000, AT_MOST(most_ms));
    (void)snprintf(label, sizeof label, "%s_worst_ms", name);
    report_limit(bench, label, outcome.worst_us / 1000, NO_TARGET);
}

/* A light client, with a job due every so often, beside one other. */
static void isolate(struct bench *bench, const char *name, load_call *light, unsigned period_us,
                    load_call *other, double most_ms)
{
    struct through_cubatch paced = bench_through(bench, 1);
    const struct through_cubatch flood = bench_through(bench, FLOOD_DEPTH);
    const struct trial members[] = {{NULL, light, &paced}, {NULL, other, &flood}};
    const struct crowd crowd = {.members = 2, .repeat_ms = other == load_registering ? 1200 : 600};

    paced.period_us = period_us;
    report_waits(bench, name, crowd, members, most_ms);
}

void case_isolation(struct bench *bench)
{
    if (!bench_start_daemon(bench, NULL))
        return;
    isolate(bench, "light_beside_flood", load_small_through_cubatch, 1000,
            load_video_through_cubatch, 2);
    isolate(bench, "frame_beside_flood", load_video_through_cubatch, 2000,
            load_video_through_cubatch, 2);
    isolate(bench, "light_beside_pinning", load_small_through_cubatch, 1000, load_registering, 5);
    isolate(bench, "frame_beside_pinning", load_video_through_cubatch, 2000, load_registering, 5);
    bench_stop_daemon(bench);
}

/* A client with a job due every so often, beside the costly ones. */
static void beside_costly(struct bench *bench, const char *name, load_call *light,
                          unsigned period_us, const struct costly *costly, double most_ms)
{
    struct through_cubatch paced = bench_through(bench, 1);
    struct trial members[1 + COSTLY_CLIENTS] = {{NULL, light, &paced}};
    const struct crowd crowd = {.members = 1 + COSTLY_CLIENTS, .repeat_ms = 2000};

    paced.period_us = period_us;
    for (unsigned i = 1; i < crowd.members; i++)
        members[i] = (struct trial){NULL, load_costly, costly};
    report_waits(bench, name, crowd, members, most_ms);
}

void case_costly(struct bench *bench)
{
    struct costly costly;
    double rates[2][2];

    if (!costly_prepare(&costly, bench->quick || !bench->has_gpu)) {
        bench->failed = true;
        return;
    }
    /* With a slice of 100 seconds, nothing is cut. */
    for (int is_sliced = 0; is_sliced < 2; is_sliced++) {
        if (!bench_start_daemon(bench, is_sliced ? NULL : "--slice-us=100000000"))
            return;
        costly.through = bench_through(bench, 1);
        rates[is_sliced][0] = bench_measure(bench, is_sliced ? "costly_sliced" : "costly_whole",
                                            COSTLY_CLIENTS, load_costly, &costly);
        rates[is_sliced][1] = bench_measure(
            bench, is_sliced ? "costly_one_sliced" : "costly_one_whole", 1, load_costly, &costly);
        if (is_sliced) {
            beside_costly(bench, "light_beside_costly", load_small_through_cubatch, 1000, &costly,
                          2);
            beside_costly(bench, "frame_beside_costly", load_video_through_cubatch, 10000, &costly,
                          10);
        }
        bench_stop_daemon(bench);
    }
    report_ratio(bench, "sliced_vs_whole", rates[1][0] / rates[0][0], AT_LEAST(0.9));
    report_ratio(bench, "one_sliced_vs_whole", rates[1][1] / rates[0][1], AT_LEAST(0.9));
}

/* Client i has depths[i % kinds], and likewise a priority if there are any. */
struct mixture {
    const char *name;
    load_call *load;
    unsigned members;
    unsigned kinds;
    unsigned depths[6];
    int priorities[6];
};

static void mix(struct bench *bench, const struct mixture *mixture, struct outcome *outcome)
{
    struct through_cubatch settings[PROCESSES];
    struct trial members[PROCESSES];

    for (unsigned i = 0; i < mixture->members; i++) {
        settings[i] = bench_through(bench, mixture->depths[i % mixture->kinds]);
        settings[i].priority = mixture->priorities[i % mixture->kinds];
        members[i] = (struct trial){NULL, mixture->load, &settings[i]};
    }
    bench_run(bench, (struct crowd){.members = mixture->members},
              &(struct trial){mixture->name, load_by_member, members}, 1, outcome);
}

/* The least that any client got over the most, in the worst of the repeats. */
static void compare_shares(struct bench *bench, const struct mixture *mixture, struct target target)
{
    struct outcome outcome;
    double worst = 1;
    char label[64];

    mix(bench, mixture, &outcome);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double least = INFINITY;
        double most = 0;

        for (unsigned i = 0; i < (bench->quick ? 2 : mixture->members); i++) {
            least = fmin(least, outcome.work[repeat][i]);
            most = fmax(most, outcome.work[repeat][i]);
        }
        worst = fmin(worst, least / most);
    }
    (void)snprintf(label, sizeof label, "%s_least_vs_most", mixture->name);
    report_ratio(bench, label, worst, target);
}

void case_shares(struct bench *bench)
{
    static const struct mixture deep[] = {
        {"shares_video_deep", load_video_through_cubatch, PROCESSES, 4, {4, 32, 8, 16}, {0}},
        {"shares_small", load_small_through_cubatch, PROCESSES, 4, {64, 1024, 128, 256}, {0}}};
    /* Only strict shares promise anything to a client with one job in flight. */
    static const struct mixture shallow[] = {
        {"shares_video", load_video_through_cubatch, PROCESSES, 6, {1, 32, 2, 4, 8, 16}, {0}},
        {"shares_medium", load_medium, PROCESSES, 6, {1, 32, 2, 4, 8, 16}, {0}},
        {"shares_video_pair", load_video_through_cubatch, 2, 2, {1, 32}, {0}},
        {"shares_small_shallow", load_small_through_cubatch, PROCESSES, 2, {1, 1024}, {0}}};
    static const struct mixture strict[] = {
        {"strict_video_pair", load_video_through_cubatch, 2, 2, {1, 32}, {0}},
        {"strict_small_shallow", load_small_through_cubatch, PROCESSES, 2, {1, 1024}, {0}},
        {"strict_small_pair", load_small_through_cubatch, 2, 2, {1, 1024}, {0}}};
    static const struct mixture classes = {
        "priorities",
        load_video_through_cubatch,
        3,
        3,
        {16, 16, 16},
        {CUBATCH_HIGH_PRIORITY, CUBATCH_NORMAL_PRIORITY, CUBATCH_LOW_PRIORITY}};
    struct outcome outcome;
    double sums[3] = {0};

    if (!bench_start_daemon(bench, NULL))
        return;
    for (size_t i = 0; i < sizeof deep / sizeof deep[0]; i++)
        compare_shares(bench, &deep[i], AT_LEAST(0.9));
    for (size_t i = 0; i < sizeof shallow / sizeof shallow[0]; i++)
        compare_shares(bench, &shallow[i], NO_TARGET);
    mix(bench, &classes, &outcome);
    for (int i = 0; i < 3 * REPEATS; i++)
        sums[i % 3] += outcome.work[i / 3][i % 3];
    report_ratio(bench, "high_vs_normal_priority", sums[0] / sums[1], AT_LEAST(3));
    report_ratio(bench, "low_vs_normal_priority", sums[2] / sums[1], AT_LEAST(0.2));
    bench_stop_daemon(bench);

    if (!bench_start_daemon(bench, "--shares=strict"))
        return;
    for (size_t i = 0; i < sizeof strict / sizeof strict[0]; i++)
        compare_shares(bench, &strict[i], AT_LEAST(0.9));
    bench_stop_daemon(bench);
}

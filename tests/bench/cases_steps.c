/* Each image step alone on resident frames, beside NPP and the memory's bandwidth. */
#include "tests/bench/bench.h"
#include "tests/bench/steps.h"

#include <math.h>

/* There are many steps, and their rates are steady. */
#define WINDOW_MS 50U

static struct timed_step steps[TRIALS_MAX];

/* Gives each step's rate. That is 0 for a step that NPP lacks. */
static void measure(struct bench *bench, unsigned count, bool is_npp, double rates[TRIALS_MAX])
{
    static char names[TRIALS_MAX][64];
    static struct outcome outcomes[TRIALS_MAX];
    struct trial trials[TRIALS_MAX];
    unsigned listed = 0;

    for (unsigned i = 0; i < count; i++) {
        steps[i].socket = bench->daemon.socket;
        (void)snprintf(names[i], sizeof names[i], "step_%.39s_%s", steps[i].name,
                       is_npp ? "npp" : "cubatch");
        if (!is_npp || steps[i].task != TASK_NONE)
            trials[listed++] = (struct trial){
                names[i], is_npp ? load_npp_step : load_step_through_cubatch, &steps[i]};
    }
    if (listed)
        bench_run(bench, (struct crowd){.members = 1, .repeat_ms = WINDOW_MS}, trials, listed,
                  outcomes);
    for (unsigned i = 0; i < listed; i++)
        rates[(const struct timed_step *)trials[i].context - steps] = outcomes[i].rate.median;
}

static void report_step(struct bench *bench, const struct timed_step *step, const char *other,
                        double ratio)
{
    char name[64];

    (void)snprintf(name, sizeof name, "step_%.39s_vs_%s", step->name, other);
    report_ratio(bench, name, ratio, NO_TARGET);
}

static void compare_with_npp(struct bench *bench, unsigned count, const double *rates)
{
    double peers[TRIALS_MAX] = {0};
    double least = INFINITY;
    double logarithms = 0;
    unsigned compared = 0;

    measure(bench, count, true, peers);
    for (unsigned i = 0; i < count; i++) {
        if (steps[i].task == TASK_NONE)
            continue;
        report_step(bench, &steps[i], "npp", rates[i] / peers[i]);
        least = fmin(least, rates[i] / peers[i]);
        logarithms += log(rates[i] / peers[i]);
        compared++;
    }
    report_ratio(bench, "steps_least_vs_npp", least, AT_LEAST(1.1));
    report_ratio(bench, "steps_mean_vs_npp", exp(logarithms / compared), AT_LEAST(1.5));
}

void case_steps(struct bench *bench)
{
    const unsigned all = steps_list(steps, bench->quick);
    /* Without a GPU, a quick run checks only that this case works. */
    const unsigned count = bench->quick && !bench->has_gpu ? (unsigned)min_u64(all, 2) : all;
    double rates[TRIALS_MAX] = {0};

    bench->failed |= count == 0;
    if (!bench_start_daemon(bench, NULL))
        return;
    measure(bench, count, false, rates);
    bench_stop_daemon(bench);
    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;

    const double bandwidth =
        bench_measure(bench, "steps_device_copy_mib", 1, load_device_copy, NULL) * MIB;
    for (unsigned i = 0; i < count; i++)
        report_step(bench, &steps[i], "memory",
                    rates[i] * (double)steps[i].moved_bytes / bandwidth);
    if (bench_has(bench, npp_is_installed(), "NPP"))
        compare_with_npp(bench, count, rates);
}

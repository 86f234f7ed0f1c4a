/* The case that shows what parameters for each job cost. */
#include "tests/bench/bench.h"

static void compare(struct bench *bench, const char *name, bool resident)
{
    struct crop_settings settings[2];
    struct trial trials[2];
    struct outcome outcomes[2];
    char names[3][48];

    for (int varies = 0; varies < 2; varies++) {
        (void)snprintf(names[varies], sizeof names[varies], "%s_%s", name,
                       varies ? "each_own_box" : "fixed_box");
        settings[varies] = (struct crop_settings){bench_through(bench, 1), resident, varies};
        trials[varies] = (struct trial){names[varies], load_crops, &settings[varies]};
    }
    bench_run(bench, (struct crowd){.members = 1}, trials, 2, outcomes);
    (void)snprintf(names[2], sizeof names[2], "%s_vs_fixed_box", name);
    /* A repeat holds only a few passes over the images, so their times are the finer measure. */
    report_ratio(bench, names[2], outcomes[0].median_us.median / outcomes[1].median_us.median,
                 AT_LEAST(0.8));
}

void case_crops(struct bench *bench)
{
    if (!bench_start_daemon(bench, NULL))
        return;
    compare(bench, "crops", false);
    compare(bench, "crops_resident", true);
    bench_stop_daemon(bench);
}

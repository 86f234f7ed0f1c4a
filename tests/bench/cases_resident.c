/* The cases whose data stays on the device. */
#include "tests/bench/bench.h"

#include <math.h>

/* Reports the rate over the better of two trials. Returns the first's. */
static double compare(struct bench *bench, const char *name, double rate,
                      const struct trial trials[2], struct target target)
{
    struct outcome outcomes[2];

    bench_run(bench, (struct crowd){.members = 1}, trials, 2, outcomes);
    report_ratio(bench, name, rate / fmax(outcomes[0].rate.median, outcomes[1].rate.median),
                 target);
    return outcomes[0].rate.median;
}

void case_resident(struct bench *bench)
{
    const struct trial trials[] = {
        {"resident_npp", load_npp, &(struct npp_settings){bench->quick, false}},
        {"resident_npp_by_corners", load_npp, &(struct npp_settings){bench->quick, true}}};
    const double rate =
        bench_measure_cubatch(bench, "resident_cubatch", 1, load_resident_frames, 1);

    if (bench_has(bench, bench->has_gpu && npp_is_installed(), "the GPU and NPP"))
        compare(bench, "resident_vs_npp", rate, trials, AT_LEAST(2));
}

void case_ragged(struct bench *bench)
{
    const struct trial trials[] = {
        {"ragged_cub_mib", load_cub, &(struct cub_settings){bench->quick, 0}},
        {"ragged_cub_in_pieces_mib", load_cub, &(struct cub_settings){bench->quick, 128 * KIB}}};
    const double rate =
        bench_measure_cubatch(bench, "ragged_cubatch_mib", 1, load_resident_items, 1);

    if (bench_has(bench, bench->has_gpu, "the GPU"))
        report_ratio(bench, "ragged_vs_cub_one_call",
                     rate / compare(bench, "ragged_vs_cub", rate, trials, AT_LEAST(2)), NO_TARGET);
}

void case_stats(struct bench *bench)
{
    const struct trial trials[] = {{"stats_device_copy_mib", load_device_copy, NULL},
                                   {"stats_device_read_mib", load_device_read, NULL}};
    const double rate = bench_measure_cubatch(bench, "stats_cubatch_mib", 1, load_resident_item, 1);

    if (bench_has(bench, bench->has_gpu, "the GPU"))
        compare(bench, "stats_vs_memory", rate, trials, AT_LEAST(0.7));
}

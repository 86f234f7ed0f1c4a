/* The cases whose data stays on the device. */
#include "tests/bench/bench.h"

#include <math.h>

void case_resident(struct bench *bench)
{
    const double rate =
        bench_measure_cubatch(bench, "resident_cubatch", 1, load_resident_frames, 1);

    if (bench_has(bench, bench->has_gpu && npp_is_installed(), "the GPU and NPP"))
        report_ratio(bench, "resident_vs_npp",
                     rate / bench_measure(bench, "resident_npp", 1, load_npp, &bench->quick),
                     AT_LEAST(2));
}

void case_ragged(struct bench *bench)
{
    const struct trial trials[] = {
        {"ragged_cub_mib", load_cub, &(struct cub_settings){bench->quick, 0}},
        {"ragged_cub_in_pieces_mib", load_cub, &(struct cub_settings){bench->quick, 128 * KIB}}};
    const double rate =
        bench_measure_cubatch(bench, "ragged_cubatch_mib", 1, load_resident_items, 1);
    struct outcome peers[2];

    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;
    bench_run(bench, (struct crowd){.members = 1}, trials, 2, peers);
    report_ratio(bench, "ragged_vs_cub_one_call", rate / peers[0].rate.median, NO_TARGET);
    report_ratio(bench, "ragged_vs_cub", rate / fmax(peers[0].rate.median, peers[1].rate.median),
                 AT_LEAST(2));
}

void case_stats(struct bench *bench)
{
    const struct trial trials[] = {{"stats_device_copy_mib", load_device_copy, NULL},
                                   {"stats_device_read_mib", load_device_read, NULL}};
    const double rate = bench_measure_cubatch(bench, "stats_cubatch_mib", 1, load_resident_item, 1);
    struct outcome ceilings[2];

    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;
    bench_run(bench, (struct crowd){.members = 1}, trials, 2, ceilings);
    report_ratio(bench, "stats_vs_memory",
                 rate / fmax(ceilings[0].rate.median, ceilings[1].rate.median), AT_LEAST(0.7));
}

/* The ceilings, and the cases whose frames cross the link. */
#include "tests/bench/bench.h"

#include <limits.h>
#include <math.h>
#include <unistd.h>

#define LONG_COPY_BYTES (16 * MIB)

static const struct crowd alone = {.members = 1};

static void report_bandwidth(struct bench *bench, const char *name, const struct outcome *outcome,
                             uint64_t unit_bytes)
{
    report_limit(bench, name, outcome->rate.median * (double)unit_bytes / 1e9, NO_TARGET);
}

void case_ceilings(struct bench *bench)
{
    const struct trial trials[] = {
        {"link_16_mib_up", load_link, &(struct link_copies){LONG_COPY_BYTES, 0}},
        {"link_16_mib_down", load_link, &(struct link_copies){0, LONG_COPY_BYTES}},
        {"link_16_mib_both", load_link, &(struct link_copies){LONG_COPY_BYTES, LONG_COPY_BYTES}},
        {"device_copy_mib", load_device_copy, NULL},
        {"launch_and_wait", load_launch, &(bool){false}},
        {"launch_and_spin", load_launch, &(bool){true}}};
    struct outcome outcomes[6];

    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;
    bench_run(bench, alone, trials, 6, outcomes);
    report_bandwidth(bench, "link_up_gb_s", &outcomes[0], LONG_COPY_BYTES);
    report_bandwidth(bench, "link_down_gb_s", &outcomes[1], LONG_COPY_BYTES);
    report_bandwidth(bench, "link_each_way_gb_s", &outcomes[2], LONG_COPY_BYTES);
    report_bandwidth(bench, "device_copy_gb_s", &outcomes[3], MIB);
}

/* Frames a second: the higher of copies of just those sizes, and of long ones in that proportion.
 */
static double link_ceiling(struct bench *bench, const char *exact_name, const char *long_name,
                           struct link_copies exact)
{
    const uint64_t times = LONG_COPY_BYTES / exact.up_bytes;
    const struct link_copies longer = {times * exact.up_bytes, times * exact.down_bytes};
    const struct trial trials[] = {{exact_name, load_link, &exact},
                                   {long_name, load_link, &longer}};
    struct outcome outcomes[2];

    bench_run(bench, alone, trials, 2, outcomes);
    return fmax(outcomes[0].rate.median, outcomes[1].rate.median * (double)times);
}

static void compare_with_opencv(struct bench *bench, const char *work, double rate)
{
    const struct script script = {python_with("cv2"), "opencv.py", {work}};
    const unsigned cores = (unsigned)min_u64((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), CROWD_MAX);
    char name[64];

    if (!bench_has(bench, script.python, "OpenCV"))
        return;
    (void)snprintf(name, sizeof name, "%s_opencv", work);
    const double peer = bench_measure(bench, name, cores, load_script, &script);
    (void)snprintf(name, sizeof name, "%s_vs_opencv", work);
    report_ratio(bench, name, rate / peer, NO_TARGET);
}

static void compare_with_torch(struct bench *bench, double rate)
{
    const struct script script = {python_with("torch"), "video_torch.py", {NULL}};
    /* The script goes through these itself. */
    const struct trial trials[] = {{"video_torch_mps_eager", load_script, &script},
                                   {"video_torch_mps_graphs", load_script, &script}};
    struct outcome outcomes[2];
    struct mps mps;

    if (!bench_has(bench, script.python && mps_is_installed(), "PyTorch and MPS") ||
        (bench->failed = !mps_start(&mps)))
        return;
    bench_run(bench, (struct crowd){.members = PROCESSES}, trials, 2, outcomes);
    bench->failed |= !mps_stop(&mps);
    report_ratio(bench, "video_vs_torch_mps",
                 rate / fmax(outcomes[0].rate.median, outcomes[1].rate.median), AT_LEAST(2));
}

void case_video(struct bench *bench)
{
    const double rate = bench_measure_cubatch(bench, "video_cubatch", PROCESSES,
                                              load_video_through_cubatch, VIDEO_DEPTH);

    if (bench_has(bench, bench->has_gpu, "the GPU")) {
        const double ceiling = link_ceiling(bench, "video_link", "video_link_long_copies",
                                            (struct link_copies){VIDEO_UP_BYTES, VIDEO_OUT_BYTES});

        report_ratio(bench, "video_vs_link", rate / ceiling, AT_LEAST(0.9));
        compare_with_torch(bench, rate);
    }
    compare_with_opencv(bench, "video", rate);
}

void case_python(struct bench *bench)
{
    const struct through_cubatch settings = bench_through(bench, VIDEO_DEPTH);
    char program[PATH_MAX] = "";
    struct script script = {python_with("cv2"), "video_python.py", {program, settings.socket}};

#ifdef CUBATCH_SANITIZED
    script.python = NULL;
#endif
    bench->failed |= readlink("/proc/self/exe", program, sizeof program - 1) < 0;
    if (!bench_has(bench, script.python, "OpenCV, and a build without sanitizers") ||
        !bench_start_daemon(bench, NULL))
        return;

    const double rate =
        bench_measure(bench, "python_c", PROCESSES, load_video_through_cubatch, &settings);
    const struct trial trials[] = {{"python_shared", load_script, &script},
                                   {"python_copied", load_script, &script}};
    struct outcome outcomes[2];
    bench_run(bench, (struct crowd){.members = PROCESSES}, trials, 2, outcomes);
    report_ratio(bench, "python_vs_c", outcomes[0].rate.median / rate, AT_LEAST(0.8));
    report_ratio(bench, "python_copied_vs_c", outcomes[1].rate.median / rate, NO_TARGET);
    bench_stop_daemon(bench);
}

void case_motion(struct bench *bench)
{
    const struct link_copies luma = {(uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT, 0};
    const double rate = bench_measure_cubatch(bench, "motion_cubatch", 32, load_motion, 3);

    if (bench_has(bench, bench->has_gpu, "the GPU"))
        report_ratio(bench, "motion_vs_link",
                     rate / link_ceiling(bench, "motion_link", "motion_link_long_copies", luma),
                     AT_LEAST(0.75));
    compare_with_opencv(bench, "motion", rate);
}

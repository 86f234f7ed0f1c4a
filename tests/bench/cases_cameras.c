/* Cameras that send H.264. As with photos, a peer's case gives the ratio if cubatch's has run. */
#include "tests/bench/cameras_live.h"
#include "tests/bench/model_cases.h"
#include "tests/bench/nvdec.h"

#include <limits.h>
#include <signal.h>

#define CAMERAS 32U
#define WINDOW_MS 1000U

/* cubatch's figures. Each is 0 until it has been measured without a failure. */
static struct {
    double rate;
    double bytes;
} ours;

/* Returns the clip's path, or NULL if the case cannot run. */
static const char *clip_for(struct bench *bench)
{
    static char path[PATH_MAX];
    const struct photos *photos = photos_for(bench);
    const char *size = bench->quick ? "quick" : "full";

    if (!photos)
        return NULL;
    (void)snprintf(path, sizeof path, "%s/camera-%s.h264", photos->folder, size);

    const struct script script = {find_python(), "cameras_make.py", {path, size}};
    return bench_has(bench, script_succeeds(&script), "ffmpeg with libx264") ? path : NULL;
}

/* Also prints the processor time of the whole machine for each frame. */
static double measure(struct bench *bench, const char *name, bool are_threads, load_call *load,
                      const void *context)
{
    const struct crowd crowd = {CAMERAS, are_threads, WINDOW_MS};
    struct outcome outcome;

    bench_run(bench, crowd, &(struct trial){name, load, context}, 1, &outcome);
    if (!bench->failed)
        (void)fprintf(bench->table, "  %-38s %12.0f us of CPU time a frame\n", "",
                      outcome.processor_us);
    return outcome.rate.median;
}

/* Returns the connection that keeps the model loaded, or NULL with no daemon. */
static cubatch *start_cameras(struct bench *bench, const char *path, struct camera_load *load)
{
    cubatch *keeper = start_with_model(bench, "");

    *load = (struct camera_load){
        .socket = bench->daemon.socket, .needs_hardware = bench->has_gpu, .quick = bench->quick};
    if (keeper)
        bench->failed |= !clip_read(&load->clip, path) || load->clip.count != CAMERA_FRAMES ||
                         !camera_learn_scores(load);
    return keeper;
}

void case_cameras_cubatch(struct bench *bench)
{
    const char *path = clip_for(bench);
    struct watcher watcher = {0};
    struct camera_load load;

    if (!path)
        return;
    start_watching(bench, &watcher);

    cubatch *keeper = start_cameras(bench, path, &load);
    const double rate = keeper ? measure(bench, "cameras_cubatch", false, load_camera, &load) : 0;
    const double bytes = stop_watching(bench, &watcher, "cameras_cubatch_mib");
    if (keeper) {
        (void)fprintf(bench->table,
                      "  %-38s %12.0f MiB at the budget's peak, and %.0f for the model\n", "",
                      test_daemon_number(&bench->daemon, "memory", "peak") / MIB,
                      test_daemon_number(&bench->daemon, "models", "memory_bytes") / MIB);
        stop_with_model(bench, keeper);
    }
    clip_free(&load.clip);
    ours.rate = unless_failed(bench, rate);
    ours.bytes = unless_failed(bench, bytes);
}

static bool load_decoder(struct member *member, const void *path)
{
    struct nvdec *decoder = nvdec_open(path);
    bool works = decoder;

    do
        works = works && nvdec_next(decoder);
    while (works && member_report(member, 1));
    return works || load_failed("bare NVDEC", "it does not decode the clip");
}

void case_cameras_decoder(struct bench *bench)
{
    const char *path = bench_has(bench, bench->has_gpu, "the GPU") ? clip_for(bench) : NULL;

    if (path)
        compare(bench, "cameras_vs_decoder", ours.rate,
                measure(bench, "cameras_decoder", true, load_decoder, path), AT_LEAST(0.9));
}

void case_cameras_mps(struct bench *bench)
{
    const char *path =
        bench_has(bench, bench->has_gpu && mps_is_installed(), "MPS") ? clip_for(bench) : NULL;
    struct watcher watcher = {0};
    struct mps mps;

    if (!path)
        return;
    start_watching(bench, &watcher);

    const bool has_mps = !bench->failed && !(bench->failed = !mps_start(&mps));
    const struct script script = {find_python(), "cameras_onnx.py", {path, NVDEC_LIBRARY}};
    const double rate = measure(bench, "cameras_mps", false, load_script, &script);
    const double bytes = stop_watching(bench, &watcher, "cameras_processes_mib");
    bench->failed |= has_mps && !mps_stop(&mps);
    compare(bench, "cameras_vs_mps", ours.rate, rate, NO_TARGET);
    compare(bench, "cameras_memory_vs_processes", ours.bytes, bytes, AT_MOST(0.15));
}

void case_cameras_live(struct bench *bench)
{
    const char *path = clip_for(bench);
    struct live_outcome outcome = {0};
    struct camera_load load;
    cubatch *keeper = path ? start_cameras(bench, path, &load) : NULL;

    if (!keeper)
        return;
    bench->failed = bench->failed || !cameras_run_live(&bench->daemon, &load, &outcome);
    cubatch_close(keeper);
    bench->failed |= !test_daemon_stop(&bench->daemon, SIGTERM);
    clip_free(&load.clip);
    report_limit(bench, "cameras_live_median_ms", outcome.median_ms, NO_TARGET);
    report_limit(bench, "cameras_live_p99_ms", outcome.p99_ms, NO_TARGET);
    report_limit(bench, "cameras_live_stall_ms", outcome.stall_ms, NO_TARGET);
}

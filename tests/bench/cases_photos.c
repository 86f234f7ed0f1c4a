/* JPEG files, and a model. cubatch's side and each peer is a case of its own, so that one can run
 * or fail alone. A peer's case gives the ratio if cubatch's has run before it. */
#include "tests/bench/model_cases.h"
#include "tests/bench/nvjpeg.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define JPEG_DEPTH 32U
#define CLASSIFY_DEPTH 16U
#define DECODER_SECONDS 0.9
#define TRAPS 2U
#define WITHOUT_HARDWARE "--jpeg-decoder cuda"

/* cubatch's figures. Each is 0 until it has been measured without a failure. */
static struct {
    double jpeg;
    double jpeg_optimized;
    double jpeg_trusted;
    double classify;
    double classify_sync;
    double classify_bytes;
} ours;
static double decoder_rate;

static double measure_jpeg(struct bench *bench, const char *name, enum tables tables,
                           const char *options)
{
    if (!photos_for(bench) || !bench_start_daemon(bench, options))
        return 0;

    const struct photo_load load = {bench_through(bench, JPEG_DEPTH), photos_for(bench), tables};
    const double rate = bench_measure(bench, name, PROCESSES, load_jpeg, &load);
    bench_stop_daemon(bench);
    return unless_failed(bench, rate);
}

void case_jpeg_cubatch(struct bench *bench)
{
    ours.jpeg = measure_jpeg(bench, "jpeg_cubatch", TABLES_STANDARD, NULL);
}

void case_jpeg_optimized(struct bench *bench)
{
    if (!bench_has(bench, bench->has_gpu, "the GPU"))
        return;
    ours.jpeg_optimized = measure_jpeg(bench, "jpeg_optimized", TABLES_OPTIMIZED, NULL);
    ours.jpeg_trusted =
        measure_jpeg(bench, "jpeg_optimized_trusted", TABLES_OPTIMIZED, "--jpeg-files trusted");
}

void case_jpeg_cuda(struct bench *bench)
{
    if (bench_has(bench, bench->has_gpu, "the GPU"))
        (void)measure_jpeg(bench, "jpeg_cubatch_cuda", TABLES_STANDARD, WITHOUT_HARDWARE);
}

/* Returns 0 after a failure. This process must not touch CUDA, so a child does. */
static double measure_decoder(const struct photos *photos, bool uses_hardware, double seconds)
{
    const struct jpeg_files files = {photos->files[TABLES_STANDARD], photos->sizes[TABLES_STANDARD],
                                     PHOTO_COUNT};
    double *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return 0;

    const pid_t child = fflush(NULL) == 0 ? fork() : -1;
    if (child == 0) {
        *shared = nvjpeg_ceiling(&files, uses_hardware, seconds);
        _exit(EXIT_SUCCESS);
    }

    const double rate = child > 0 && waitpid(child, NULL, 0) == child ? *shared : 0;
    return munmap(shared, sizeof *shared) == 0 ? rate : 0;
}

void case_jpeg_decoder(struct bench *bench)
{
    const struct photos *photos =
        bench_has(bench, bench->has_gpu, "the GPU") ? photo_files_for(bench) : NULL;
    const double seconds = bench->quick ? DECODER_SECONDS / 10 : DECODER_SECONDS;

    if (!photos)
        return;

    const double hardware = measure_decoder(photos, true, seconds);
    const double rate = hardware > 0 ? hardware : measure_decoder(photos, false, seconds);
    if ((bench->failed = rate == 0))
        return;
    decoder_rate = rate;
    report_figure(bench, hardware > 0 ? "jpeg_decoder_hardware" : "jpeg_decoder_cuda",
                  (struct figure){rate, rate, rate}, "a second");
    compare(bench, "jpeg_vs_decoder", ours.jpeg, rate, AT_LEAST(0.8));
    compare(bench, "jpeg_optimized_vs_decoder", ours.jpeg_optimized, rate, NO_TARGET);
    compare(bench, "jpeg_trusted_vs_decoder", ours.jpeg_trusted, rate, NO_TARGET);
}

double jpeg_decoder_rate(void)
{
    return decoder_rate;
}

/* A counter of the daemon's one model, or NaN. */
static double count_of(const struct bench *bench, const char *name)
{
    cJSON *reply = test_daemon_ask(&bench->daemon, "{\"cmd\":\"models\"}\n");
    const cJSON *result = cJSON_GetObjectItemCaseSensitive(reply, "result");
    const cJSON *model = cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(result, "models"), 0);
    const double count = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(model, name));

    cJSON_Delete(reply);
    return count;
}

static double measure_load(struct bench *bench, const char *name, unsigned members, unsigned depth)
{
    const struct photo_load load = {bench_through(bench, depth), photos_for(bench),
                                    TABLES_STANDARD};

    return bench_measure(bench, name, members, load_classify, &load);
}

/* Also prints the size of the model's mean batch, which includes the warm-up. */
static double measure_classify(struct bench *bench, const char *name, unsigned members,
                               unsigned depth)
{
    const double items = count_of(bench, "items");
    const double batches = count_of(bench, "batches");
    const double rate = measure_load(bench, name, members, depth);

    if (!bench->failed)
        (void)fprintf(bench->table, "  %-38s %12.1f photos in a batch of the model\n", "",
                      (count_of(bench, "items") - items) / (count_of(bench, "batches") - batches));
    return unless_failed(bench, rate);
}

void case_classify_cubatch(struct bench *bench)
{
    struct watcher watcher = {0};

    if (!photos_for(bench))
        return;
    start_watching(bench, &watcher);

    cubatch *keeper = start_with_model(bench, "");
    const double rate =
        keeper ? measure_classify(bench, "classify_cubatch", PROCESSES, CLASSIFY_DEPTH) : 0;
    const double bytes = stop_watching(bench, &watcher, "classify_cubatch_mib");
    if (!keeper)
        return;

    const double sync = measure_classify(bench, "classify_sync_cubatch", PROCESSES, 1);
    (void)measure_load(bench, "classify_latency_cubatch", 1, 1);
    stop_with_model(bench, keeper);
    ours.classify = unless_failed(bench, rate);
    ours.classify_sync = unless_failed(bench, sync);
    ours.classify_bytes = unless_failed(bench, bytes);
}

void case_classify_cuda(struct bench *bench)
{
    cubatch *keeper = bench_has(bench, bench->has_gpu, "the GPU")
                          ? start_with_model(bench, WITHOUT_HARDWARE)
                          : NULL;

    if (!keeper)
        return;
    (void)measure_classify(bench, "classify_cubatch_cuda", PROCESSES, CLASSIFY_DEPTH);
    stop_with_model(bench, keeper);
}

void case_classify_trap(struct bench *bench)
{
    cubatch *keeper =
        bench_has(bench, bench->has_gpu, "the GPU") ? start_with_model(bench, "") : NULL;
    double stalls_ms[STALL_KINDS][STALL_REPEATS] = {0};
    double worst_ms = 0;

    if (!keeper)
        return;

    const struct photo_load load = {bench_through(bench, CLASSIFY_DEPTH), photos_for(bench),
                                    TABLES_STANDARD};
    const struct stall_plan plan = {stream_classify, &load, 1, bench->quick ? 1 : TRAPS};
    bench->failed |= !stalls_measure(&bench->daemon, &plan, stalls_ms);
    cubatch_close(keeper);
    bench->failed |= !test_daemon_stop(&bench->daemon, SIGTERM);
    for (unsigned i = 0; i < plan.repeats; i++)
        worst_ms = fmax(worst_ms, stalls_ms[0][i]);
    report_limit(bench, "classify_trap_stall_ms", worst_ms, NO_TARGET);
}

void case_classify_model(struct bench *bench)
{
    const struct photos *photos = photos_for(bench);

    if (!photos)
        return;

    const struct script script = {
        find_python(), "classify_onnx.py", {photos->folder, bench->backend, "resident"}};
    const double rate = bench_measure(bench, "classify_model", 1, load_script, &script);
    compare(bench, "classify_vs_model", ours.classify, rate, AT_LEAST(0.85));
}

/* The script goes through both ways of preparing a photo itself. Returns the higher rate. */
static double measure_both_ways(struct bench *bench, const char *name, struct crowd crowd,
                                const struct script *script)
{
    char names[2][64];
    const struct trial trials[] = {{names[0], load_script, script},
                                   {names[1], load_script, script}};
    struct outcome outcomes[2];

    (void)snprintf(names[0], sizeof names[0], "%s_pillow", name);
    (void)snprintf(names[1], sizeof names[1], "%s_opencv", name);
    bench_run(bench, crowd, trials, 2, outcomes);
    return fmax(outcomes[0].rate.median, outcomes[1].rate.median);
}

/* On the CPU backend the processes run too, and have no ratio. */
void case_classify_mps(struct bench *bench)
{
    const struct photos *photos = photos_for(bench);
    struct watcher watcher = {0};
    struct mps mps;

    if (!photos || (bench->has_gpu && !bench_has(bench, mps_is_installed(), "MPS")))
        return;
    /* The watcher starts first, so it is no client of MPS, and counts the memory of its server. */
    start_watching(bench, &watcher);

    const bool has_mps = bench->has_gpu && !bench->failed && !(bench->failed = !mps_start(&mps));
    const struct script script = {
        find_python(), "classify_onnx.py", {photos->folder, bench->backend, "photos"}};
    const double rate = measure_both_ways(bench, has_mps ? "classify_mps" : "classify_processes",
                                          (struct crowd){.members = PROCESSES}, &script);
    const double bytes = stop_watching(bench, &watcher, "classify_processes_mib");
    if (!has_mps)
        return;
    bench->failed |= !mps_stop(&mps);
    compare(bench, "classify_sync_vs_mps", ours.classify_sync, rate, AT_LEAST(1.3));
    compare(bench, "classify_memory_vs_processes", ours.classify_bytes, bytes, AT_MOST(0.2));
}

void case_classify_torch(struct bench *bench)
{
    const char *python = python_with("torch onnx cv2 PIL");
    const struct photos *photos = bench_has(bench, python, "PyTorch") ? photos_for(bench) : NULL;

    if (!photos)
        return;

    /* The loader's workers finish their batches at about the same time, so the windows are long. */
    const struct crowd crowd = {.members = 1, .repeat_ms = 500};
    const struct script script = {python, "classify_torch.py", {photos->folder, bench->backend}};
    const double rate = measure_both_ways(bench, "classify_torch", crowd, &script);
    compare(bench, "classify_vs_torch", ours.classify, rate, NO_TARGET);
}

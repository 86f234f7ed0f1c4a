#include "tests/bench/model_cases.h"

#include <stdlib.h>
#include <string.h>

const char *find_python(void)
{
#ifdef CUBATCH_SANITIZED
    return NULL;
#else
    static const char *python;

    return python = python ? python : python_with("onnxruntime onnx cv2 PIL");
#endif
}

const struct photos *photos_for(struct bench *bench)
{
#ifdef CUBATCH_SANITIZED
    static const char needs[] = "ONNX Runtime, and a build without sanitizers";
#else
    static const char needs[] = "a Python with ONNX Runtime, onnx, OpenCV and Pillow";
#endif
    if (!bench_has(bench, find_python(), needs))
        return NULL;

    const struct photos *photos = photos_get(find_python(), bench->quick);
    bench->failed |= !photos;
    return photos;
}

const char *find_python_for_files(void)
{
#ifdef CUBATCH_SANITIZED
    return NULL;
#else
    static const char *python;

    return python = python ? python : python_with("cv2 PIL");
#endif
}

const struct photos *photo_files_for(struct bench *bench)
{
#ifdef CUBATCH_SANITIZED
    static const char needs[] = "OpenCV, and a build without sanitizers";
#else
    static const char needs[] = "a Python with OpenCV and Pillow";
#endif
    if (!bench_has(bench, find_python_for_files(), needs))
        return NULL;

    const struct photos *photos = photos_get_files(find_python_for_files());
    bench->failed |= !photos;
    return photos;
}

double unless_failed(const struct bench *bench, double value)
{
    return bench->failed ? 0 : value;
}

void compare(struct bench *bench, const char *name, double own, double peer, struct target target)
{
    if (own > 0)
        report_ratio(bench, name, own / peer, target);
}

void stop_with_model(struct bench *bench, cubatch *keeper)
{
    cubatch_close(keeper);
    bench_stop_daemon(bench);
}

cubatch *start_with_model(struct bench *bench, const char *more_options)
{
    const struct photos *photos = photos_for(bench);
    const char *library = getenv("CUBATCH_ONNXRUNTIME");
    cubatch_pipeline *pipeline = NULL;
    cubatch *keeper = NULL;
    char options[256];

    if (!photos || !bench_has(bench, library && *library, "$CUBATCH_ONNXRUNTIME") || !library)
        return NULL;
    if (strchr(photos->folder, ' ') || strchr(library, ' ') ||
        snprintf(options, sizeof options, "--models %s --onnxruntime %s%s%s", photos->folder,
                 library, *more_options ? " " : "", more_options) >= (int)sizeof options)
        bench->failed = !load_failed("the daemon's paths", "they are too long, or have spaces");
    if (!bench_start_daemon(bench, options))
        return NULL;
    if (!cubatch_connect(bench->daemon.socket, &keeper) &&
        !cubatch_pipeline_open(keeper, CLASSIFY_PIPELINE, &pipeline))
        return keeper;
    bench->failed = !load_failed("the model", cubatch_last_error());
    stop_with_model(bench, keeper);
    return NULL;
}

void start_watching(struct bench *bench, struct watcher *watcher)
{
    bench->failed |= bench->has_gpu && !watcher_start(watcher);
}

double stop_watching(struct bench *bench, struct watcher *watcher, const char *name)
{
    uint64_t fall = 0;

    if (!bench->has_gpu)
        return 0;
    bench->failed |= !watcher_stop(watcher, &fall);
    if (fall > 0)
        report_limit(bench, name, (double)fall / MIB, NO_TARGET);
    return unless_failed(bench, (double)fall);
}

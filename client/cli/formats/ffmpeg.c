#include "client/cli/formats/ffmpeg.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct ffmpeg_calls av;

struct call {
    const char *name;
    void *pointer; /* This is the variable that gets the function's address. */
};

#define CALL(name) {#name, &av.name},
#define LIBRARY(name, major, list)                                                                 \
    {                                                                                              \
        name ".so." AV_STRINGIFY(major), name AV_STRINGIFY(major), (const struct call[])           \
        {                                                                                          \
            list(CALL)                                                                             \
            {                                                                                      \
                NULL, NULL                                                                         \
            }                                                                                      \
        }                                                                                          \
    }

/* FFmpeg's structs change with its major versions, so only those of the headers will do. */
static const struct library {
    const char *soname;
    const char *package;
    const struct call *calls;
} libraries[] = {
    LIBRARY("libavformat", LIBAVFORMAT_VERSION_MAJOR, AVFORMAT_CALLS),
    LIBRARY("libavcodec", LIBAVCODEC_VERSION_MAJOR, AVCODEC_CALLS),
    LIBRARY("libavutil", LIBAVUTIL_VERSION_MAJOR, AVUTIL_CALLS),
    LIBRARY("libswscale", LIBSWSCALE_VERSION_MAJOR, SWSCALE_CALLS),
};

static bool is_loaded;
static struct problem load_problem;
static _Thread_local struct ffmpeg_log *captured;

__attribute__((format(printf, 3, 0))) static void on_log(void *object, int level,
                                                         const char *format, va_list arguments)
{
    struct ffmpeg_log *log = captured;

    if (!log || level > AV_LOG_ERROR || log->has_error || (log->object && log->object != object))
        return;
    log->has_error = true;
    (void)vsnprintf(log->text, sizeof log->text, format, arguments);
    log->text[strcspn(log->text, "\r\n")] = '\0';
}

static bool load_library(const struct library *library)
{
    void *handle = dlopen(library->soname, RTLD_NOW);

    if (!handle)
        return fail(&load_problem, "FFmpeg's libraries are needed: install ffmpeg, or %s (%s)",
                    library->package, dlerror());
    for (const struct call *call = library->calls; call->name; call++) {
        void *address = dlsym(handle, call->name);

        if (!address)
            return fail(&load_problem, "%s has no %s: install the package %s again",
                        library->soname, call->name, library->package);
        memcpy(call->pointer, &address, sizeof address);
    }
    return true;
}

static void load_all(void)
{
    for (size_t i = 0; i < sizeof libraries / sizeof libraries[0]; i++)
        if (!load_library(&libraries[i]))
            return;
    av.av_log_set_callback(on_log);
    /* This only prepares the library for TLS. If that fails, so does a URL that needs it. */
    (void)av.avformat_network_init();
    is_loaded = true;
}

bool ffmpeg_load(struct problem *problem)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_all);
    if (!is_loaded)
        *problem = load_problem;
    return is_loaded;
}

void ffmpeg_capture(struct ffmpeg_log *log)
{
    captured = log;
}

const char *ffmpeg_explain(struct ffmpeg_log *log, int code)
{
    /* For a code that it does not know, the call writes the number. */
    if (!log->has_error)
        (void)av.av_strerror(code, log->text, sizeof log->text);
    return log->text;
}

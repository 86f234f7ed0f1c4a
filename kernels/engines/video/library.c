#include "kernels/engines/video/library.h"

#include "kernels/engines/video/stream.h"

#include <dlfcn.h>
#include <pthread.h>

#define MAJOR AV_STRINGIFY(LIBAVCODEC_VERSION_MAJOR)
#define LIBRARY "libavcodec.so." MAJOR

struct libav libav;

/* libavcodec brings in libavutil, and dlsym searches both. */
static enum status load(struct error *error)
{
    static const struct {
        const char *name;
        void *pointer;
    } calls[] = {
#define X(name) {#name, &libav.name},
        LIBAV_CALLS(X)
#undef X
    };
    void *library = dlopen(LIBRARY, RTLD_NOW);

    for (size_t i = 0; library && i < sizeof calls / sizeof calls[0]; i++) {
        void *address = dlsym(library, calls[i].name);

        memcpy(calls[i].pointer, &address, sizeof address);
        library = address ? library : NULL;
    }
    if (!library)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon cannot decode video: install the package libavcodec" MAJOR
                       " where it runs (%s)",
                       dlerror());
    /* Its messages are about clients' data, and would flood the daemon's log. */
    libav.av_log_set_level(AV_LOG_QUIET);
    return STATUS_OK;
}

enum status libav_load(struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;

    pthread_mutex_lock(&lock);

    const enum status status = is_loaded ? STATUS_OK : load(error);
    is_loaded = !status;
    pthread_mutex_unlock(&lock);
    return status;
}

enum status video_library_find(const char **name, struct error *error)
{
    *name = LIBRARY;
    return libav_load(error);
}

enum status video_check_build(struct error *error)
{
    (void)error;
    return STATUS_OK;
}

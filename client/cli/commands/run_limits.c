#include "client/cli/commands/run_limits.h"

#include "proto/bounds.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#define FILE_THREADS_MAX 128U
#define RUN_CONNECTIONS_MAX 128U
/* A connection has three, and its replacement after a restart is opened before it is closed. */
#define CONNECTION_DESCRIPTORS 6U
#define WINDOWS_BYTES (256 * MIB)
#define STACK_BYTES (512 * KIB)
/* This leaves room for a thread's stack and rings, beside its part of the regions. */
#define STREAM_ADDRESS_BYTES (16 * MIB)

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return min_u64(max_u64(value, least), most);
}

/* Returns how many more descriptors can be opened, but stops counting at `enough`. */
static uint64_t count_free_descriptors(uint64_t enough)
{
    struct rlimit files = {1024, 1024};
    uint64_t count = 0;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    for (int fd = 0; (rlim_t)fd < files.rlim_cur && count < enough; fd++)
        count += fcntl(fd, F_GETFD) < 0;
    return count;
}

/* Returns UINT64_MAX if there is no limit. */
static uint64_t memory_limit(void)
{
    struct rlimit space;
    struct rlimit data;

    if (getrlimit(RLIMIT_AS, &space) < 0 || getrlimit(RLIMIT_DATA, &data) < 0)
        return UINT64_MAX;

    const uint64_t least = min_u64(space.rlim_cur, data.rlim_cur);
    return least == RLIM_INFINITY ? UINT64_MAX : least;
}

/* By default, each thread reserves 8 MiB for its stack and 64 MiB for a heap of its own. If a call
 * here fails, fewer threads can be started. */
static void make_threads_small(void)
{
    pthread_attr_t attributes;

    (void)mallopt(M_ARENA_MAX, 1);
    if (pthread_attr_init(&attributes) != 0)
        return;
    if (pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0)
        (void)pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

struct run_limits limits_choose(size_t files, size_t pipes, size_t stream_descriptors)
{
    const uint64_t file_threads = min_u64(files, FILE_THREADS_MAX);
    const uint64_t connections = min_u64(file_threads + pipes, RUN_CONNECTIONS_MAX);
    const uint64_t space = memory_limit();
    uint64_t descriptors = count_free_descriptors(4 * connections * CONNECTION_DESCRIPTORS +
                                                  2 * (file_threads + pipes) * stream_descriptors);
    struct run_limits limits = {.file_region_bytes = space / 4};

    if (space != UINT64_MAX)
        make_threads_small();
    /* Connections get up to a quarter of the descriptors, and watching up to half of the rest. */
    limits.connections = clamp(descriptors / 4 / CONNECTION_DESCRIPTORS, 1, connections);
    descriptors -= min_u64(descriptors, limits.connections * CONNECTION_DESCRIPTORS);
    limits.watched_pipes = clamp(descriptors / 2, 1, pipes);
    descriptors -= min_u64(descriptors, limits.watched_pipes);

    /* Files keep a quarter of the streams, however many pipes there are. */
    const uint64_t streams =
        max_u64(min_u64(descriptors / stream_descriptors, space / STREAM_ADDRESS_BYTES), 1);
    limits.file_threads = clamp(streams - min_u64(streams, pipes), (streams + 3) / 4, file_threads);
    limits.pipe_threads = min_u64(pipes, streams - limits.file_threads);
    limits.window_bytes = min_u64(WINDOWS_BYTES, limits.file_region_bytes) /
                          max_u64(limits.file_threads + limits.pipe_threads, 1);
    return limits;
}

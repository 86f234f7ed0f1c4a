#include "tests/bench/stalls.h"

#include "proto/bounds.h"
#include "proto/util/clock.h"
#include "tests/bench/loads.h"
#include "tests/support/mischief.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STREAMS 11
#define DEPTH 4U
#define BUFFER_BYTES (16 * MIB)
#define LINGER_MS 3000U
#define PATIENCE_MS 60000

const char *const stall_names[STALL_KINDS] = {"trap", "illegal_address", "over_long"};

struct stream {
    atomic_bool stop;
    atomic_bool has_failed;
    _Atomic uint64_t results;
    _Atomic uint64_t longest_ns;
    uint64_t last_ns;
};

struct shared {
    struct stream streams[STREAMS];
};

void stream_note_result(struct stream *stream)
{
    const uint64_t now_ns = clock_now_ns();

    if (stream->last_ns && now_ns - stream->last_ns > atomic_load(&stream->longest_ns))
        atomic_store(&stream->longest_ns, now_ns - stream->last_ns);
    atomic_fetch_add(&stream->results, 1);
    stream->last_ns = now_ns;
}

bool stream_goes_on(const struct stream *stream)
{
    return !atomic_load(&stream->stop);
}

struct streamer {
    cubatch *gpu;
    cubatch_buffer buffer;
    uint8_t *memory;
    struct cubatch_job jobs[DEPTH];
    struct cubatch_stats expected[DEPTH];
};

/* 1080p frames from a region, and their like from a resident buffer, in turn. */
static bool open_streamer(struct streamer *streamer, const char *socket, uint64_t seed)
{
    const struct shape frame = shape_make(FORMAT_NV12, VIDEO_WIDTH, VIDEO_HEIGHT, 3);
    cubatch_pipeline *pipeline = NULL;
    void *memory = NULL;

    if (cubatch_connect(socket, &streamer->gpu) ||
        cubatch_pipeline_open(streamer->gpu, "convert=gray,stats", &pipeline) ||
        cubatch_region_alloc(streamer->gpu, BUFFER_BYTES, &memory) ||
        cubatch_buffer_alloc(streamer->gpu, BUFFER_BYTES, &streamer->buffer))
        return false;
    streamer->memory = memory;
    random_fill(&seed, memory, BUFFER_BYTES);
    for (uint64_t i = 0; i < DEPTH; i++) {
        const uint64_t offset = i * frame.size;

        streamer->expected[i] =
            reference_stats(streamer->memory + offset, (uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT);
        streamer->jobs[i] = (struct cubatch_job){
            .pipeline = pipeline,
            .tag = i,
            .format = CUBATCH_NV12,
            .width = VIDEO_WIDTH,
            .height = VIDEO_HEIGHT,
            .input = {i % 2 ? (struct cubatch_input){.buffer = streamer->buffer,
                                                     .offset = offset,
                                                     .size = frame.size}
                            : (struct cubatch_input){.data = streamer->memory + offset,
                                                     .size = frame.size}}};
    }
    return !cubatch_buffer_upload(streamer->gpu, streamer->buffer, 0, memory, BUFFER_BYTES) &&
           !cubatch_submit(streamer->gpu, streamer->jobs, DEPTH, NULL, 0);
}

bool stream_frames(struct stream *stream, unsigned index, const void *context)
{
    static uint8_t downloaded[BUFFER_BYTES];
    struct streamer streamer;
    struct cubatch_result result;
    size_t count = 0;

    if (!open_streamer(&streamer, context, index))
        return load_failed("setting up", cubatch_last_error());
    while (stream_goes_on(stream)) {
        if (cubatch_reap(streamer.gpu, &result, 1, &count, -1) ||
            cubatch_submit(streamer.gpu, &streamer.jobs[result.tag], 1, NULL, 0))
            return load_failed("streaming", cubatch_last_error());
        if (result.status || !stats_are_equal(&result.record.stats, &streamer.expected[result.tag]))
            return load_failed("an innocent job", result.status ? result.message : "it is wrong");
        stream_note_result(stream);
    }
    if (cubatch_buffer_download(streamer.gpu, streamer.buffer, 0, downloaded, BUFFER_BYTES))
        return load_failed("a resident buffer", cubatch_last_error());
    return memcmp(downloaded, streamer.memory, BUFFER_BYTES) == 0 ||
           load_failed("a resident buffer", "it has changed");
}

/* Waits until every stream flows, and returns the longest gap since the last call, or 0. */
static uint64_t settle(struct shared *shared)
{
    uint64_t wanted[STREAMS];
    uint64_t longest_ns = 0;
    int waited = 0;

    for (int i = 0; i < STREAMS; i++)
        wanted[i] = atomic_load(&shared->streams[i].results) + (uint64_t)4 * DEPTH;
    for (int i = 0; i < STREAMS; i++) {
        for (; atomic_load(&shared->streams[i].results) < wanted[i] && waited < PATIENCE_MS;
             waited++) {
            if (atomic_load(&shared->streams[i].has_failed))
                return 0;
            sleep_ms(1);
        }
    }
    /* Long enough for the next spare to start, so that what that costs is counted too. */
    sleep_ms(1000);
    for (int i = 0; i < STREAMS; i++)
        longest_ns = max_u64(longest_ns, atomic_exchange(&shared->streams[i].longest_ns, 0));
    return waited < PATIENCE_MS ? longest_ns : 0;
}

static bool misbehave(struct shared *shared, cubatch *gpu, unsigned kind, unsigned repeats,
                      double *stalls_ms)
{
    static const char *const causes[] = {"cudaErrorLaunchFailure", "cudaErrorIllegalAddress",
                                         "time limit"};
    char option[32];
    cubatch_kernel kernel = 0;
    struct act act;

    /* Three kernels, as one would be quarantined. */
    (void)snprintf(option, sizeof option, "-DKIND=%u", kind);
    if (cubatch_kernel_load(gpu,
                            &(struct cubatch_code){.data = mischief_source,
                                                   .function = "act",
                                                   .options = (const char *[]){option, NULL}},
                            &kernel, NULL))
        return load_failed("loading", cubatch_last_error());

    struct cubatch_job job =
        act_job(&act, kernel, (struct cubatch_argument){0}, (struct cubatch_argument){0},
                (enum mischief)(MISCHIEF_TRAP + kind), LINGER_MS);
    job.time_limit_ms = STALL_TIME_LIMIT_MS;
    for (unsigned i = 0; i < repeats; i++) {
        const int status = cubatch_run(gpu, NULL, &job, NULL);

        if (status != (kind == 2 ? CUBATCH_TIMEOUT : CUBATCH_FAULT) ||
            !strstr(cubatch_last_error(), causes[kind]))
            return load_failed(stall_names[kind], status ? cubatch_last_error() : "it succeeded");
        stalls_ms[i] = (double)settle(shared) / NS_PER_MS;
        if (stalls_ms[i] == 0)
            return load_failed(stall_names[kind], "a stream has stopped");
    }
    return true;
}

static _Noreturn void be_stream(struct stream *stream, unsigned index,
                                const struct stall_plan *plan)
{
    const bool failed =
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !plan->stream(stream, index, plan->context);

    atomic_store(&stream->has_failed, failed);
    _exit(failed);
}

bool stalls_measure(const struct test_daemon *daemon, const struct stall_plan *plan,
                    double stalls_ms[STALL_KINDS][STALL_REPEATS])
{
    struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t children[STREAMS];
    cubatch *gpu = NULL;

    if (shared == MAP_FAILED || fflush(NULL) != 0)
        return false;
    for (unsigned i = 0; i < STREAMS; i++)
        if ((children[i] = fork()) == 0)
            be_stream(&shared->streams[i], i, plan);

    bool ok = settle(shared) && !cubatch_connect(daemon->socket, &gpu);
    for (unsigned kind = 0; kind < plan->kinds && ok; kind++)
        ok = misbehave(shared, gpu, kind, plan->repeats, stalls_ms[kind]);
    for (unsigned i = 0; i < STREAMS; i++)
        atomic_store(&shared->streams[i].stop, true);
    for (unsigned i = 0; i < STREAMS; i++) {
        int status = -1;

        ok &= children[i] > 0 && waitpid(children[i], &status, 0) > 0 && status == 0;
    }
    cubatch_close(gpu);
    if (test_daemon_number(daemon, "jobs", "failed") != plan->kinds * plan->repeats ||
        test_daemon_number(daemon, "worker", "restarts") != plan->kinds * plan->repeats)
        ok = load_failed("recovery", "there was not one failed job and one restart for each fault");
    return munmap(shared, sizeof *shared) == 0 && ok;
}

#include "client/cli/commands/run_progress.h"

#include "client/cli/errors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TICKS_A_SECOND 5

static struct {
    bool shown;
    pthread_t thread;
    size_t inputs;
    atomic_size_t finished;
    _Atomic uint64_t frames;
    _Atomic uint64_t bytes;
} progress;

static void *show(void *unused)
{
    const struct timespec tick = {.tv_nsec = 1000000000 / TICKS_A_SECOND};

    for (double seconds = 0; nanosleep(&tick, NULL) == 0;) {
        const uint64_t frames = atomic_load(&progress.frames);
        const double mebibytes = (double)atomic_load(&progress.bytes) / (1 << 20);

        seconds += 1.0 / TICKS_A_SECOND;
        /* The thread must not be cancelled while it holds the stream's lock. If the write fails,
         * there is nowhere to report that. */
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        (void)fprintf(stderr, ERASE_LINE "%zu of %zu inputs, %.0f %s, %.0f a second",
                      atomic_load(&progress.finished), progress.inputs,
                      frames ? (double)frames : mebibytes, frames ? "frames" : "MiB",
                      (frames ? (double)frames : mebibytes) / seconds);
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return unused;
}

void progress_start(size_t inputs, bool prints_records)
{
    const char *terminal = getenv("TERM");

    progress.inputs = inputs;
    progress.shown = isatty(STDERR_FILENO) && !(prints_records && isatty(STDOUT_FILENO)) &&
                     (!terminal || strcmp(terminal, "dumb") != 0) &&
                     pthread_create(&progress.thread, NULL, show, NULL) == 0;
    errors_erase_line = progress.shown;
}

void progress_stop(void)
{
    if (!progress.shown)
        return;
    pthread_cancel(progress.thread);
    pthread_join(progress.thread, NULL);
    (void)fputs(ERASE_LINE, stderr);
}

void progress_count_job(uint64_t frames, uint64_t bytes)
{
    atomic_fetch_add(&progress.frames, frames);
    atomic_fetch_add(&progress.bytes, bytes);
}

void progress_count_input(void)
{
    atomic_fetch_add(&progress.finished, 1);
}

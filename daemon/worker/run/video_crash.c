#include "daemon/worker/run/video_crash.h"

#include "daemon/log.h"
#include "kernels/engines/video/stream.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const int crash_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

static struct sigaction earlier_actions[NSIG];
static struct inflight_table *table;
static _Thread_local struct packet_log *blamed;

/* The earlier action gets the signal when this returns. An instruction faults again by itself, and
 * a signal that was sent is raised again. */
static void on_crash(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (blamed) {
        video_note_crash(blamed);
        atomic_store(&table->video_has_failed, true);
    }
    if (sigaction(number, &earlier_actions[number], NULL) < 0 ||
        (info->si_code <= 0 && raise(number) != 0))
        _Exit(EXIT_FAILURE);
}

void video_crash_watch(struct inflight_table *inflight)
{
    const struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    table = inflight;
    for (size_t i = 0; i < sizeof crash_signals / sizeof crash_signals[0]; i++)
        if (sigaction(crash_signals[i], &action, &earlier_actions[crash_signals[i]]) < 0)
            log_line("the worker cannot watch for a decoder's crash: %s", strerror(errno));
}

void video_crash_blame(struct packet_log *log)
{
    blamed = log;
}

#include "client/cli/stop.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define GRACE_S 3U

static atomic_bool is_requested;
static atomic_bool is_signalled;
static int event = -1;

bool stop_open_fd(struct problem *problem)
{
    event = eventfd(0, EFD_CLOEXEC);
    return event >= 0 || fail(problem, "cannot make an eventfd: %s", strerror(errno));
}

int stop_fd(void)
{
    return event;
}

bool stop_request(void)
{
    if (atomic_exchange(&is_requested, true))
        return false;
    /* The first write to an eventfd cannot fail. */
    if (event >= 0)
        (void)eventfd_write(event, 1);
    return true;
}

static void on_signal(int number)
{
    const int cause = errno;

    (void)number;
    atomic_store(&is_signalled, true);
    (void)stop_request();
    (void)alarm(GRACE_S);
    errno = cause;
}

bool stop_on_signals(struct problem *problem)
{
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};

    return (sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0) ||
           fail(problem, "cannot handle signals: %s", strerror(errno));
}

bool stop_is_signalled(void)
{
    return atomic_load(&is_signalled);
}

bool stop_is_requested(void)
{
    return atomic_load(&is_requested);
}

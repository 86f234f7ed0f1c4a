#include "client/cli/stop.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>

static atomic_bool is_requested;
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

bool stop_is_requested(void)
{
    return atomic_load(&is_requested);
}

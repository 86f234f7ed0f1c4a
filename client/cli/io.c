#include "client/cli/io.h"

#include "client/cli/errors.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int output_error; /* This is the errno of the first write that failed. */

bool check_output(void)
{
    const int cause = errno;

    flockfile(stdout);
    const bool failed = ferror(stdout);
    if (failed && !output_error)
        output_error = cause;
    funlockfile(stdout);
    return !failed;
}

bool flush_output(void)
{
    flockfile(stdout);
    /* The stream remembers a failed write. */
    (void)fflush(stdout);
    const bool written = check_output();
    funlockfile(stdout);
    return written;
}

int finish_output(int exit_code)
{
    if (flush_output())
        return exit_code;
    print_error("cannot write to standard output: %s", strerror(output_error));
    return EXIT_FAILURE;
}

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        ssize_t written = write(fd, (const char *)data + at, size - at);

        /* Another program may have left standard output non-blocking. */
        if (written < 0 && errno != EINTR &&
            (errno != EAGAIN ||
             (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0 && errno != EINTR)))
            return false;
        at += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

#include "daemon/log.h"

#include "proto/util/clock.h"
#include "proto/util/utf8.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process inherits $JOURNAL_STREAM, so the variable may describe some other stream. */
static bool goes_to_systemd(void)
{
    const char *named = getenv("JOURNAL_STREAM");
    struct stat stream;
    char own[48];

    if (!named || fstat(STDERR_FILENO, &stream) < 0)
        return false;
    (void)snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)stream.st_dev,
                   (unsigned long long)stream.st_ino);
    return strcmp(own, named) == 0;
}

void log_at(int priority, const char *format, ...)
{
    char text[768] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    utf8_make_printable(text);
    /* There is nowhere to report a failure to log. */
    if (goes_to_systemd())
        (void)fprintf(stderr, "<%d>%s\n", priority, text);
    else
        (void)fprintf(stderr, "cubatchd: %s\n", text);
}

void log_seldom(struct log_throttle *throttle, const char *what, const char *cause)
{
    const uint64_t now_ns = clock_now_ns();

    if (now_ns < throttle->next_ns) {
        throttle->left_out++;
        return;
    }
    if (throttle->left_out)
        log_line("%s: %s (and %" PRIu64 " more like it)", what, cause, throttle->left_out);
    else
        log_line("%s: %s", what, cause);
    *throttle = (struct log_throttle){.next_ns = now_ns + 60 * NS_PER_S};
}

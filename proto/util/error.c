#include "proto/util/error.h"

#include "proto/util/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *const names[] = {
#define X(symbol, number, name) [number] = (name),
    STATUS_TABLE(X)
#undef X
};

enum {
    STATUS_COUNT = sizeof names / sizeof names[0]
};

const char *status_name(int status)
{
    return status >= 0 && status < STATUS_COUNT ? names[status] : "unknown";
}

enum status status_from_name(const char *name)
{
    for (int status = 0; status < STATUS_COUNT; status++)
        if (strcmp(names[status], name) == 0)
            return (enum status)status;
    return STATUS_PROTOCOL;
}

void error_format(struct error *error, enum status status, int system_error, const char *format,
                  ...)
{
    int saved_errno = errno;
    char text[MESSAGE_BYTES] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (system_error) {
        char buffer[64];
        const char *cause = strerror_r(system_error, buffer, sizeof buffer);
        /* A long message is cut, so that the cause always fits. */
        size_t room = sizeof text - strnlen(cause, sizeof buffer) - sizeof ": ";
        size_t length = strnlen(text, room);

        (void)snprintf(text + length, sizeof text - length, ": %s", cause);
    }
    utf8_make_printable(text);
    error->status = status;
    memcpy(error->message, text, sizeof text);
    errno = saved_errno;
}

#include "daemon/log.h"

#include "proto/utf8.h"

#include <stdarg.h>
#include <stdio.h>

void log_line(const char *format, ...)
{
    char text[768] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    utf8_make_printable(text);
    /* There is nowhere to report a failure to log. */
    (void)fprintf(stderr, "cubatchd: %s\n", text);
}

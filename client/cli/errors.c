#include "client/cli/errors.h"

#include <stdarg.h>
#include <stdio.h>

bool errors_erase_line;

void problem_format(struct problem *problem, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
}

void print_error(const char *format, ...)
{
    char text[2048] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < 0x20 || *c == 0x7F)
            *c = '?';
    /* If this write fails, there is nowhere to report that. */
    (void)fprintf(stderr, "%scubatch: %s\n", errors_erase_line ? ERASE_LINE : "", text);
}

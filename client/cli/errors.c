#include "client/cli/errors.h"

#include <stdarg.h>
#include <stdio.h>

bool complaints_erase_line;

void problem_format(struct problem *problem, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(problem->text, sizeof problem->text, format, arguments);
    va_end(arguments);
}

void complain(const char *format, ...)
{
    char text[2048] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < 0x20 || *c == 0x7F)
            *c = '?';
    /* There is nowhere to report a failure to complain. */
    (void)fprintf(stderr, "%scubatch: %s\n", complaints_erase_line ? ERASE_LINE : "", text);
}

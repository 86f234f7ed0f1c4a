/* What the commands share. */
#ifndef CLIENT_CLI_ERRORS_H
#define CLIENT_CLI_ERRORS_H

#include <stdbool.h>

/* Why something failed, in words. */
struct problem {
    char text[1024];
};

void problem_format(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Describes the failure, and is false. A macro, so that static analysis sees as much. */
#define fail(problem, ...) (problem_format(problem, __VA_ARGS__), false)

/* Set while a terminal shows a line that is not finished. */
extern bool complaints_erase_line;
#define ERASE_LINE "\r\033[K"

/* One line on standard error. Control characters, as in a file's name, become '?'. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

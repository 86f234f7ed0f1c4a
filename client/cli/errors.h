/* Error messages, and how they are printed. */
#ifndef CLIENT_CLI_ERRORS_H
#define CLIENT_CLI_ERRORS_H

#include <stdbool.h>

/* A message that says why something failed. */
struct problem {
    char text[1024];
};

void problem_format(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Describes the failure in `problem`, and has the value false. It is a macro so that static
 * analysis can see that value. */
#define fail(problem, ...) (problem_format(problem, __VA_ARGS__), false)

/* This is set while the terminal shows a progress line, which an error must erase first. */
extern bool errors_erase_line;
#define ERASE_LINE "\r\033[K"

/* Prints one line on standard error. Control characters, as in a file's name, become '?'. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif

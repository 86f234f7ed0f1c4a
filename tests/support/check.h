/* cmocka, with the headers that it needs first, and a few checks of our own. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A test that needs no state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (*part && !strstr(text, part)) {
        print_error("\"%s\" lacks \"%s\"\n", text, part);
        _fail(file, line);
    }
}
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* Skips the running case. tests/run.sh reports the reason, which cmocka's skip() cannot take. */
static inline void skip_because(const char *reason)
{
    print_message("skipped: %s\n", reason);
    skip();
}

/* Ends the program on NULL, which static analysis can see, unlike cmocka's failures. */
static inline void *required(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

#endif

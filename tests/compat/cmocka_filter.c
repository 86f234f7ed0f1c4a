/* Linked into a release's test programs, to leave out the cases that $CUBATCH_SUPERSEDED names.
 * That variable has a space before and after each name. */
#include "tests/support/check.h"
#include "tests/support/wrap.h"

#include <stdio.h>

WRAPPED(int, _cmocka_run_group_tests, const char *group, const struct CMUnitTest *tests,
        size_t count, CMFixtureFunction setup, CMFixtureFunction teardown)
{
    const char *superseded = getenv("CUBATCH_SUPERSEDED");
    struct CMUnitTest *kept = required(calloc(count, sizeof *kept));
    size_t kept_count = 0;

    for (size_t i = 0; i < count; i++) {
        char word[256];

        (void)snprintf(word, sizeof word, " %s ", tests[i].name);
        if (!superseded || !strstr(superseded, word))
            kept[kept_count++] = tests[i];
    }

    const int failures = __real__cmocka_run_group_tests(group, kept, kept_count, setup, teardown);
    free(kept);
    return failures;
}

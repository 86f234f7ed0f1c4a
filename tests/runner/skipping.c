/* A cmocka program that skips on purpose, for test_run_ctest.py. */
#include "tests/support/check.h"

TEST(with_a_reason)
{
    skip_because("there is no widget");
}

TEST(that_passes)
{
    assert_contains("widget", "get");
}

TEST(without_a_reason)
{
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_a_reason),
        cmocka_unit_test(that_passes),
        cmocka_unit_test(without_a_reason),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

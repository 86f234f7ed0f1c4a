/* Sizes as people type them. */
#include "daemon/options.h"
#include "proto/bounds.h"
#include "tests/support/check.h"

TEST(sizes_that_are_read)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},           {"268435456", 256 * MIB}, {"12B", 12},
                 {"4k", 4 * KIB},    {"512M", 512 * MIB},      {"512mb", 512 * MIB},
                 {"2 GiB", 2 * GIB}, {"1.5G", 1536 * MIB},     {"3T", 3072 * GIB}};
    struct error error;
    uint64_t bytes = 1;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(size_parse(cases[i].text, &bytes, &error), STATUS_OK);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(sizes_that_are_refused)
{
    static const char *const texts[] = {"",     "M",   "-1M", "1.5", "1,5G",    "1e9",
                                        "0x10", "2GG", "2iB", "80%", "9999999T"};
    struct error error;
    uint64_t bytes = 0;

    for (size_t i = 0; i < COUNT(texts); i++) {
        assert_int_equal(size_parse(texts[i], &bytes, &error), STATUS_BAD_REQUEST);
        assert_contains(error.message, texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_that_are_read),
        cmocka_unit_test(sizes_that_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

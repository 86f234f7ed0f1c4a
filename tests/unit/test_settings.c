/* Sizes as people type them. */
#include "daemon/config/settings.h"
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
    struct amount amount;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(amount_parse(cases[i].text, &amount, &error), STATUS_OK);
        assert_int_equal(amount.bytes, cases[i].bytes);
        assert_true(amount.share == 0);
    }
    assert_int_equal(amount_parse("12.5 %", &amount, &error), STATUS_OK);
    assert_true(amount.share == 0.125 && amount.bytes == 0);
}

TEST(sizes_that_are_refused)
{
    static const char *const texts[] = {"",    "M",   "-1M",  "1.5", "1,5G", "1e9", "0x10",
                                        "2GG", "2iB", "101%", "0%",  "%",    "5M%", "9999999T"};
    struct error error;
    struct amount amount;

    for (size_t i = 0; i < COUNT(texts); i++) {
        assert_int_equal(amount_parse(texts[i], &amount, &error), STATUS_BAD_REQUEST);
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

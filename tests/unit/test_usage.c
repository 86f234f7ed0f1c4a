/* The users' rows of the counters, and the percentiles of their waits. */
#include "daemon/ipc/counters.h"
#include "daemon/supervisor/session/usage_table.h"
#include "tests/support/check.h"

#include <string.h>

static struct usage counters[USAGE_ROWS];
static struct usage_table table;

static int set_up(void **state)
{
    struct error error;

    (void)state;
    memset(counters, 0, sizeof counters);
    return usage_table_init(&table, &error);
}

static int tear_down(void **state)
{
    (void)state;
    usage_table_destroy(&table);
    return 0;
}

/* Plays the worker. Each job takes 1 ns of device time. */
static void run_jobs(uint32_t row, uint64_t jobs, uint64_t wait_us)
{
    counter_add(&counters[row].waits[wait_bucket(wait_us)], jobs);
    counter_add(&counters[row].device_ns, jobs);
}

static struct usage_summary total_at(uint64_t seconds)
{
    usage_table_sample(&table, counters, seconds * NS_PER_S);
    return usage_table_total(&table, counters);
}

TEST(a_percentile_is_at_most_an_eighth_above_the_wait)
{
    const uint32_t row = usage_table_join(&table, counters, 7);

    for (uint64_t wait_us = 0, now_s = 0; wait_us < 1800000000; wait_us += wait_us / 9 + 1) {
        run_jobs(row, 1, wait_us);
        assert_in_range(total_at(now_s += 60).wait_p50_us, wait_us, wait_us + wait_us / 8);
    }
}

TEST(percentiles_are_for_each_user_and_for_all)
{
    const uint32_t quick = usage_table_join(&table, counters, 0);
    const uint32_t slow = usage_table_join(&table, counters, 7);

    run_jobs(quick, 50, 3);
    run_jobs(quick, 49, 5);
    run_jobs(slow, 1, 1023);
    assert_int_equal(total_at(1).wait_p50_us, 3);
    assert_int_equal(total_at(1).wait_p99_us, 5);
    run_jobs(slow, 1, 1023);
    assert_int_equal(total_at(2).wait_p50_us, 5);
    assert_int_equal(total_at(2).wait_p99_us, 1023);
    assert_int_equal(usage_table_row(&table, counters, quick).wait_p99_us, 5);
    assert_int_equal(usage_table_row(&table, counters, slow).wait_p50_us, 1023);
    assert_int_equal(usage_table_row(&table, counters, slow).device_ns, 2);
}

TEST(waits_are_forgotten_after_a_minute_and_device_time_is_not)
{
    const uint32_t row = usage_table_join(&table, counters, 7);

    run_jobs(row, 100, 1023);
    assert_int_equal(total_at(1000).recent_jobs, 100);
    run_jobs(row, 10, 2);
    assert_int_equal(total_at(1030).recent_jobs, 110);
    assert_int_equal(total_at(1059).wait_p50_us, 1023);
    assert_int_equal(total_at(1060).wait_p99_us, 2);
    assert_int_equal(total_at(9000).recent_jobs, 0);
    assert_int_equal(total_at(9000).device_ns, 110);
}

TEST(users_keep_their_rows_until_others_need_them)
{
    for (uint32_t row = 0; row < USAGE_SHARED_ROW; row++) {
        assert_int_equal(usage_table_join(&table, counters, 1000 + row), row);
        run_jobs(row, 2, 5);
    }
    assert_int_equal(usage_table_join(&table, counters, 1), USAGE_SHARED_ROW);
    assert_int_equal(usage_table_join(&table, counters, 2), USAGE_SHARED_ROW);
    run_jobs(USAGE_SHARED_ROW, 2, 5);
    assert_int_equal(total_at(1).recent_jobs, 2 * USAGE_ROWS);
    usage_table_leave(&table, USAGE_SHARED_ROW);
    for (uint32_t row = 30; row >= 10; row -= 10)
        usage_table_leave(&table, row);

    assert_int_equal(usage_table_join(&table, counters, 1030), 30);
    assert_int_equal(usage_table_row(&table, counters, 30).device_ns, 2);
    assert_int_equal(usage_table_join(&table, counters, 3), 20);
    assert_int_equal(total_at(2).device_ns, 2 * USAGE_ROWS);
    assert_int_equal(usage_table_row(&table, counters, 20).device_ns, 0);
    assert_int_equal(usage_table_row(&table, counters, 20).recent_jobs, 0);
    assert_int_equal(usage_table_join(&table, counters, 1020), 10);
    assert_int_equal(usage_table_join(&table, counters, 4), USAGE_SHARED_ROW);
}

#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_TABLE(a_percentile_is_at_most_an_eighth_above_the_wait),
        WITH_TABLE(percentiles_are_for_each_user_and_for_all),
        WITH_TABLE(waits_are_forgotten_after_a_minute_and_device_time_is_not),
        WITH_TABLE(users_keep_their_rows_until_others_need_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

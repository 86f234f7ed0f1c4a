/* Long items: how they are cut, what they let others do meanwhile, and when they stop. */
#include "proto/util/clock.h"
#include "tests/support/world.h"

#define SLICE_NS (500 * NS_PER_US)
/* A blur of this size takes about 30 slices, and has as much scratch. */
#define LONG_BYTES (200 * MIB)

static void start(struct memory_limits limits)
{
    world_start_with((struct world_options){limits, {0, 0, 1, 2}, SLICE_NS, true, NULL});
}

static void advance(unsigned count)
{
    while (count--)
        world_advance();
}

static void finish(unsigned client)
{
    for (int turns = 0; world_completed(client) < world.submitted[client]; turns++) {
        assert_true(turns < 10000);
        world_advance();
    }
}

static void assert_ends_as(enum status status, const char *message)
{
    const uint64_t launched = world_count(batches_launched);

    finish(0);
    assert_in_range(world_count(batches_launched) - launched, 0, 1);
    assert_int_equal(world_ring(0)->results[0].status, status);
    assert_contains(world_ring(0)->messages[0], message);
    assert_int_equal(world.items_launched[0] + world.scheduler.memory.long_bytes, 0);
}

TEST(no_batch_is_much_longer_than_a_slice_once_it_has_been_measured)
{
    start((struct memory_limits){0});
    world.slowness[0] = 10;
    world_submit(0, 2, WORK_BLUR, LONG_BYTES, 0);
    while (world_completed(0) == 0)
        world_advance();
    while (world_completed(0) == 1) {
        world_advance();
        assert_in_range(world.turn_ns, 0, 3 * SLICE_NS / 2);
    }
    assert_in_range(world_count(batches_sliced), 200, 400);
    assert_int_equal(world.items_launched[0], 2);
}

TEST(a_short_job_waits_for_only_a_few_slices)
{
    start((struct memory_limits){0});
    for (unsigned i = 0; i < 3; i++)
        world_submit(i, 30, WORK_BLUR, LONG_BYTES / 2, 0);
    for (unsigned i = 0; i < 100; i++) {
        advance(1 + i % 5);

        const uint64_t sliced = world_count(batches_sliced);
        world_submit(3, 1, WORK_WHOLE, MIB, 0);
        finish(3);
        assert_in_range(world_count(batches_sliced) - sliced, 0, 4);
    }
    assert_true(world_count(jobs_completed) < 190);
}

TEST(a_slow_job_in_little_memory_stays_off_the_light_lanes)
{
    start((struct memory_limits){0});
    world.slowness[0] = 50;
    world_submit(0, 1, WORK_SUMMARY, 200 * KIB, 0);
    world_turn(0);
    assert_int_equal(world.scheduler.classes[LANE_LIGHT].busy_lanes, 1);
    finish(0);
    world.backend.tuning.lanes_compete = false;
    world_submit(0, 300, WORK_SUMMARY, 200 * KIB, 0);
    finish(0);
    world_submit(0, 1, WORK_SUMMARY, 200 * KIB, 0);
    world_turn(0);
    assert_int_equal(world.scheduler.classes[LANE_HEAVY].busy_lanes, 1);
}

TEST(a_long_item_stops_when_it_is_cancelled)
{
    for (unsigned batches = 1; batches < 20; batches++) {
        start((struct memory_limits){0});
        world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
        advance(batches);
        world_cancel(0, 0);
        assert_ends_as(STATUS_CANCELLED, "part of the way");
        assert_int_equal(world_stop(NULL), 0);
    }
}

TEST(a_stack_stops_when_it_is_cancelled)
{
    start((struct memory_limits){0});
    world.stack[0] = 20000;
    world_submit(0, 1, WORK_STATS, 4 * KIB, 0);
    advance(3);
    world_cancel(0, 0);
    finish(0);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_CANCELLED);
    assert_in_range(world.items_launched[0], 1, 2000);
}

TEST(a_long_item_stops_when_its_client_has_gone)
{
    for (unsigned batches = 1; batches < 20; batches++) {
        start((struct memory_limits){0});
        world_submit(0, 3, WORK_BLUR, LONG_BYTES, 0);
        advance(batches);
        client_stop(world.clients[0]);

        const uint64_t launched = world_count(batches_launched);
        advance(3);
        assert_int_equal(world_count(batches_launched), launched);
        assert_int_equal(client_ring(world.clients[0])->job_count, 0);
        assert_int_equal(world.scheduler.memory.long_bytes, 0);
        world.submitted[0] = 0;
        assert_int_equal(world_stop(NULL), 0);
    }
}

TEST(a_time_limit_counts_the_jobs_own_time_and_not_its_waiting)
{
    start((struct memory_limits){0});
    world_ring(0)->header->priority = RING_LOW_PRIORITY;
    world_submit(2, 10, WORK_BLUR, LONG_BYTES, 0);
    world.time_limit_ms = 5;
    world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
    finish(0);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_TIMEOUT);
    assert_contains(world_ring(0)->messages[0], "limit of 5 ms");
    assert_in_range(world.device_ns[0], 4 * NS_PER_MS, 7 * NS_PER_MS);
    world.time_limit_ms = 20;
    world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
    finish(0);
    assert_int_equal(world_count(jobs_failed), 1);
}

TEST(the_daemons_limit_is_for_each_item_of_a_stack)
{
    start((struct memory_limits){0});
    world.scheduler.setup.settings.item_limit_ns = 5 * NS_PER_MS;
    world.stack[0] = 10;
    world_submit(0, 1, WORK_BLUR, LONG_BYTES / 10, 0);
    world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
    finish(0);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_OK);
    assert_int_equal(world_ring(0)->results[1].status, STATUS_TIMEOUT);
    assert_int_equal(world.items_launched[0], 10);
}

TEST(a_deadline_does_not_stop_a_job_that_has_started)
{
    start((struct memory_limits){0});
    world.deadline_ms = ring_clock_ms(world.intake.now_ns) + 3;
    world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
    finish(0);
    assert_int_equal(world_count(jobs_completed), 1);
}

TEST(short_jobs_pass_one_that_waits_for_a_long_items_memory)
{
    start((struct memory_limits){.device_bytes = 300 * MIB, .wait_ns = NS_PER_MS});
    world_submit(0, 1, WORK_BLUR, LONG_BYTES, 0);
    advance(1);
    world_submit(2, 1, WORK_BLUR, LONG_BYTES, 0);
    world_submit(3, 50, WORK_WHOLE, MIB, 0);
    finish(3);
    assert_int_equal(world_completed(0) + world.device_ns[2], 0);
    finish(2);
    assert_int_equal(world_count(jobs_completed), 52);
}

TEST(one_users_long_items_leave_room_for_anothers)
{
    start((struct memory_limits){.device_bytes = 500 * MIB});
    world_submit(0, 5, WORK_BLUR, LONG_BYTES, 0);
    world_submit(1, 5, WORK_BLUR, LONG_BYTES, 0);
    advance(5);
    world_submit(2, 1, WORK_BLUR, LONG_BYTES, 0);
    advance(3);
    assert_true(world.device_ns[2] > 0 && world_count(jobs_completed) == 0);
}

/* The two users' items overlap, so the memory is never all free unless they are held back. */
TEST(a_job_that_needs_the_whole_budget_gets_it_from_long_items)
{
    start((struct memory_limits){.device_bytes = 300 * MIB, .wait_ns = 20 * NS_PER_MS});
    world_submit(0, 50, WORK_BLUR, 100 * MIB, 0);
    world_submit(2, 50, WORK_BLUR, 73 * MIB, 0);
    advance(5);
    world_submit(3, 1, WORK_BLUR, 300 * MIB, 0);
    finish(3);
    assert_in_range(world_count(jobs_completed), 3, 12);
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(steady_long_work_allocates_nothing)
{
    start((struct memory_limits){0});
    world_submit(0, 40, WORK_BLUR, 50 * MIB, 0);
    finish(0);
    assert_in_range(world.allocations, 1, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_batch_is_much_longer_than_a_slice_once_it_has_been_measured,
                                  world_stop),
        cmocka_unit_test_teardown(a_short_job_waits_for_only_a_few_slices, world_stop),
        cmocka_unit_test_teardown(a_slow_job_in_little_memory_stays_off_the_light_lanes,
                                  world_stop),
        cmocka_unit_test(a_long_item_stops_when_it_is_cancelled),
        cmocka_unit_test_teardown(a_stack_stops_when_it_is_cancelled, world_stop),
        cmocka_unit_test(a_long_item_stops_when_its_client_has_gone),
        cmocka_unit_test_teardown(a_time_limit_counts_the_jobs_own_time_and_not_its_waiting,
                                  world_stop),
        cmocka_unit_test_teardown(the_daemons_limit_is_for_each_item_of_a_stack, world_stop),
        cmocka_unit_test_teardown(a_deadline_does_not_stop_a_job_that_has_started, world_stop),
        cmocka_unit_test_teardown(short_jobs_pass_one_that_waits_for_a_long_items_memory,
                                  world_stop),
        cmocka_unit_test_teardown(one_users_long_items_leave_room_for_anothers, world_stop),
        cmocka_unit_test_teardown(a_job_that_needs_the_whole_budget_gets_it_from_long_items,
                                  world_stop),
        cmocka_unit_test_teardown(steady_long_work_allocates_nothing, world_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

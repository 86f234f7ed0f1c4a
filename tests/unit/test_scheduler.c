/* Which jobs go in which batch, when memory is plenty. */
#include "tests/support/world.h"

#define LIGHT_BYTES (4 * KIB)

TEST(an_idle_lane_starts_at_once_and_batches_grow_while_all_are_busy)
{
    world_start((struct memory_limits){0});
    for (uint64_t lane = 1; lane <= 2; lane++) {
        world_submit(0, 1, WORK_STATS, LIGHT_BYTES, 0);
        world_turn(0);
        assert_int_equal(world_count(batches_launched), lane);
    }
    for (unsigned i = 0; i < 30; i++) {
        world_submit(i % WORLD_CLIENTS, 1, WORK_STATS, i, 0);
        world_turn(0);
    }
    assert_int_equal(world_count(batches_launched), 2);
    world_turn(1);
    assert_int_equal(world_count(batches_largest), 30);
    assert_int_equal(world_count(batches_shared), 1);
    assert_int_equal(world_count(batches_kernels), 3);
    assert_int_equal(world_count(memory_peak), 0);
}

TEST(a_light_job_does_not_wait_for_heavy_ones)
{
    world_start((struct memory_limits){0});
    world_submit(0, 100, WORK_STATS, 3 * MIB, 0);
    world_turn(0);
    world_submit(1, 1, WORK_STATS, LIGHT_BYTES, 0);
    world_turn(0);
    world_turn(1);
    assert_int_equal(world_completed(1), 1);
    assert_int_equal(world_completed(0), 0);
}

TEST(neither_a_deep_queue_nor_a_long_item_gains_anything)
{
    world_start((struct memory_limits){0});
    world_submit(0, 1000, WORK_STATS, MIB, 0);
    world_submit(1, 20, WORK_STATS, MIB, 0);
    world_submit(2, 1, WORK_STATS, 2 * GIB, 0);
    while (world_completed(1) < 20)
        world_turn(~0U);
    assert_in_range(world_completed(0), 20, 32);
    assert_int_equal(world_completed(2), 0);
}

TEST(a_failed_launch_fails_its_batch_and_nothing_after)
{
    world_start((struct memory_limits){0});
    for (size_t i = 0; i < 3; i++) {
        world_submit(0, 1, WORK_STATS, i == 1 ? 50 * MIB : MIB, 0);
        world.launch_fails = i < 2;
        world_turn(0);
        world.launch_fails = false;
        while (world_completed(0) == i)
            world_turn(~0U);
        assert_int_equal(world.clients[0]->ring.results[i].status,
                         i < 2 ? STATUS_DEVICE : STATUS_OK);
    }
    assert_contains(world.clients[0]->ring.messages[1], "the launch failed");
}

TEST(while_a_job_is_suspected_all_run_one_at_a_time)
{
    struct client *client = NULL;
    struct error error;

    world_start((struct memory_limits){0});
    client = world.clients[0];
    world_submit(0, 3, WORK_STATS, MIB, 0);
    client_stop(client);
    client->stopped = false;
    journal_set_marks(client->journal, 2, JOURNAL_SUSPECT);
    assert_int_equal(client_resume(client, &error), STATUS_OK);
    world_submit(1, 500, WORK_STATS, 100, 0);
    /* The light jobs take turns with the heavy ones, so they cannot put the trial off. */
    for (int turn = 0; turn < 6; turn++) {
        world_turn(~0U);
        assert_int_equal(world_count(batches_jobs), turn + 1);
    }
    world_turn(~0U);
    assert_int_equal(world_completed(0), 3);
    assert_int_equal(world_count(batches_jobs), 503);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_idle_lane_starts_at_once_and_batches_grow_while_all_are_busy,
                                  world_stop),
        cmocka_unit_test_teardown(a_light_job_does_not_wait_for_heavy_ones, world_stop),
        cmocka_unit_test_teardown(neither_a_deep_queue_nor_a_long_item_gains_anything, world_stop),
        cmocka_unit_test_teardown(a_failed_launch_fails_its_batch_and_nothing_after, world_stop),
        cmocka_unit_test_teardown(while_a_job_is_suspected_all_run_one_at_a_time, world_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

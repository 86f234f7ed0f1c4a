/* Which jobs go in which batch, when memory is plenty. */
#include "proto/util/clock.h"
#include "tests/support/world.h"

#define LIGHT_BYTES (4 * KIB)

/* All clients here belong to one user. test_shares.c has several. */
static void start(void)
{
    world_start_with((struct world_options){0});
}

TEST(an_idle_lane_starts_at_once_and_batches_grow_while_all_are_busy)
{
    start();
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
    start();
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
    start();
    world_submit(0, 1000, WORK_STATS, MIB, 0);
    world_submit(1, 20, WORK_STATS, MIB, 0);
    world_submit(2, 1, WORK_STATS, 2 * GIB, 0);
    while (world_completed(1) < 20)
        world_turn(~0U);
    assert_in_range(world_completed(0), 20, 32);
    assert_int_equal(world_completed(2), 0);
}

/* Each client keeps that many jobs in flight. One lane finishes in each turn, the oldest first. */
static void circulate(const unsigned depths[WORLD_CLIENTS], const uint64_t sizes[WORLD_CLIENTS],
                      unsigned turns)
{
    const struct scheduler *scheduler = &world.scheduler;

    while (turns--) {
        unsigned oldest = 0;

        for (unsigned i = 0; i < WORLD_CLIENTS; i++)
            world_submit(i, depths[i] - (unsigned)(world.submitted[i] - world_completed(i)),
                         WORK_STATS, sizes[i], 0);
        for (unsigned i = 0; i < scheduler->lane_count; i++)
            if (scheduler->lanes[i].busy &&
                (!scheduler->lanes[oldest].busy ||
                 scheduler->lanes[i].number < scheduler->lanes[oldest].number))
                oldest = i;
        world_turn(1U << oldest);
    }
}

static void assert_share(unsigned client, unsigned of, uint64_t percent)
{
    assert_true(world_completed(of) > 100);
    assert_in_range(100 * world_completed(client) / world_completed(of), percent * 95 / 100,
                    percent * 105 / 100);
}

static const uint64_t frames[] = {3 * MIB, 3 * MIB, 3 * MIB, 3 * MIB};
static const uint64_t small[] = {LIGHT_BYTES, LIGHT_BYTES, LIGHT_BYTES, LIGHT_BYTES};

TEST(shares_are_equal_whatever_the_depth)
{
    start();
    circulate((unsigned[]){1, 1000, 2, 30}, frames, 2000);
    for (unsigned i = 0; i < 3; i++)
        assert_share(i, 3, 100);
}

TEST(shares_of_small_jobs_are_equal_too)
{
    start();
    circulate((unsigned[]){128, 1000, 256, 512}, small, 500);
    for (unsigned i = 0; i < 3; i++)
        assert_share(i, 3, 100);
}

TEST(shares_are_of_bytes_and_not_of_jobs)
{
    start();
    circulate((unsigned[]){50, 50, 5, 0}, (uint64_t[]){MIB / 2, 3 * MIB, 30 * MIB, 0}, 8000);
    assert_share(0, 1, 600);
    assert_share(1, 2, 1000);
}

TEST(each_priority_gets_four_times_the_next_and_the_lowest_is_served)
{
    start();
    world_ring(0)->header->priority = RING_HIGH_PRIORITY;
    world_ring(2)->header->priority = RING_LOW_PRIORITY;
    world_ring(3)->header->priority = 77;
    circulate((unsigned[]){20, 20, 20, 20}, frames, 5000);
    assert_share(0, 1, 400);
    assert_share(1, 2, 400);
    assert_share(3, 1, 100);
}

static void assert_item_share(unsigned client, unsigned of, uint64_t percent)
{
    assert_true(world.items_launched[of] > 100);
    assert_in_range(100 * world.items_launched[client] / world.items_launched[of],
                    percent * 95 / 100, percent * 105 / 100);
}

TEST(stacks_and_single_jobs_get_equal_shares)
{
    /* The first size counts as 4 KiB. The next two are light, and the last goes in pieces. */
    static const uint64_t sizes[] = {1, LIGHT_BYTES, 100 * KIB, MIB, 9 * MIB};

    for (size_t i = 0; i < COUNT(sizes); i++) {
        const uint64_t size = sizes[i];

        start();
        /* With longer batches of tiny items, no queue of single jobs would be deep enough. */
        world.best_op_count = 256;
        world.stack[1] = 3;
        world.stack[2] = 64;
        world.stack[3] = size <= LIGHT_BYTES ? 10000 : 400;
        circulate((unsigned[]){2000, 2000, 200, 3}, (uint64_t[]){size, size, size, size}, 2500);
        for (unsigned client = 1; client < WORLD_CLIENTS; client++)
            assert_item_share(client, 0, 100);
        assert_int_equal(world_count(jobs_failed), 0);
        assert_int_equal(world_stop(NULL), 0);
    }
}

TEST(priorities_hold_for_stacks)
{
    start();
    world.stack[0] = world.stack[2] = 100;
    world_ring(0)->header->priority = RING_HIGH_PRIORITY;
    world_ring(2)->header->priority = RING_LOW_PRIORITY;
    circulate((unsigned[]){2, 20, 2, 0}, frames, 5000);
    assert_item_share(0, 1, 400);
    assert_item_share(1, 2, 400);
}

TEST(a_lone_job_waits_for_one_batch_of_a_long_stack)
{
    start();
    world.stack[0] = 20000;
    world_submit(0, 1, WORK_STATS, LIGHT_BYTES, 0);
    for (uint64_t count = 1; count <= 10; count++) {
        world_submit(1, 1, WORK_STATS, LIGHT_BYTES, 0);
        world_turn(~0U);
        world_turn(~0U);
        assert_int_equal(world_completed(1), count);
    }
    assert_in_range(world.items_launched[0], 5000, 19999);
}

TEST(a_client_that_leaves_drops_the_rest_of_its_stack)
{
    start();
    world.stack[0] = 30;
    world_submit(0, 2, WORK_FLIP, 2 * MIB, 0);
    world_turn(0);
    client_stop(world.clients[0]);

    const uint64_t launched = world.items_launched[0];
    assert_in_range(launched, 1, 29);
    assert_int_equal(client_ring(world.clients[0])->job_count, 1);
    world_turn(~0U);
    assert_int_equal(client_ring(world.clients[0])->job_count, 0);
    assert_int_equal(world.items_launched[0], launched);
    world.submitted[0] = world_completed(0);
}

TEST(a_failed_launch_fails_a_stack_as_a_whole_and_once)
{
    start();
    world.stack[0] = 30;
    world_submit(0, 2, WORK_FLIP, 2 * MIB, 0);
    for (int turn = 0; world_completed(0) < 2; turn++) {
        world.launch_fails = turn == 1;
        world_turn(~0U);
    }
    assert_int_equal(world_ring(0)->results[0].status, STATUS_DEVICE);
    assert_int_equal(world_ring(0)->results[1].status, STATUS_OK);
    assert_int_equal(world_count(jobs_failed), 1);
}

TEST(a_ring_full_of_long_stacks_is_not_read_in_one_turn)
{
    start();
    world.stack[0] = RING_SLOTS;
    world_submit(0, 20, WORK_STATS, 1, 0);
    assert_int_equal(client_ring(world.clients[0])->job_count, 1);
}

TEST(an_idle_client_hoards_nothing)
{
    start();
    circulate((unsigned[]){20, 0, 0, 0}, frames, 1000);

    const uint64_t before = world_completed(0);
    circulate((unsigned[]){20, 20, 0, 0}, frames, 40);
    assert_in_range(world_completed(0) - before, 18, 22);
}

TEST(a_run_of_new_connections_starves_nobody)
{
    start();
    world_ring(0)->header->priority = RING_LOW_PRIORITY;
    world_submit(0, 500, WORK_STATS, frames[0], 0);
    for (int turn = 0; turn < 1000; turn++) {
        for (unsigned i = 1; i < WORLD_CLIENTS; i++) {
            struct client_queue *line = &world.clients[i]->scheduled.queues[LANE_HEAVY];

            if (line->first)
                continue;
            *line = (struct client_queue){.user = line->user};
            world_submit(i, 1, WORK_STATS, frames[i], 0);
        }
        world_turn(1U << (world.backend.tuning.light_lanes +
                          (unsigned)turn % world.backend.tuning.heavy_lanes));
    }
    assert_in_range(world_completed(0), 40, 120);
}

/* Clients come back promptly. */
static void start_patient(bool is_strict)
{
    start();
    world.turn_ns = PROMPT_NS / 3;
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        world.scheduler.classes[lane_class].pace.is_strict = is_strict;
}

TEST(strict_lanes_wait_for_a_lone_large_job_only_while_its_client_comes_straight_back)
{
    start_patient(true);
    circulate((unsigned[]){1, 30, 0, 0}, frames, 2000);
    assert_share(0, 1, 100);

    for (int turn = 0; turn < 8; turn++)
        world_turn(~0U);
    assert_int_equal(world.scheduler.classes[LANE_HEAVY].busy_lanes,
                     world.backend.tuning.heavy_lanes);
}

TEST(strict_lanes_wait_for_a_smaller_job_among_several_clients)
{
    start_patient(true);
    circulate((unsigned[]){1, 30, 30, 30}, (uint64_t[]){MIB, MIB, MIB, MIB}, 4000);
    for (unsigned i = 0; i < 3; i++)
        assert_share(i, 3, 100);
}

static void assert_lanes_stay_busy(enum lane_class lane_class, unsigned lanes,
                                   uint64_t shallow_size, uint64_t deep_size)
{
    for (int turn = 0; turn < 500; turn++) {
        circulate((unsigned[]){1, 1000, 0, 0}, (uint64_t[]){shallow_size, deep_size, 0, 0}, 1);
        assert_int_equal(world.scheduler.classes[lane_class].busy_lanes, lanes);
    }
}

TEST(by_default_heavy_lanes_never_wait)
{
    start_patient(false);
    assert_lanes_stay_busy(LANE_HEAVY, world.backend.tuning.heavy_lanes, 3 * MIB, 3 * MIB);
}

TEST(light_lanes_never_wait)
{
    start_patient(false);
    assert_lanes_stay_busy(LANE_LIGHT, world.backend.tuning.light_lanes, LIGHT_BYTES, LIGHT_BYTES);
}

TEST(strict_shares_are_equal_even_with_one_small_job_in_flight)
{
    start_patient(true);
    circulate((unsigned[]){1, 1000, 1, 16}, small, 20000);
    for (unsigned i = 0; i < 3; i++)
        assert_share(i, 3, 100);

    /* Nothing waits for a client that has gone. */
    const struct pace *pace = &world.scheduler.classes[LANE_LIGHT].pace;
    assert_true(pace->awaited == world.clients[0]->scheduled.queues ||
                pace->awaited == world.clients[2]->scheduled.queues);
    client_stop(world.clients[0]);
    client_stop(world.clients[2]);
    assert_null(pace->awaited);
    for (unsigned i = 0; i < WORLD_CLIENTS; i += 2)
        world.submitted[i] = world_completed(i);
}

TEST(strict_shares_do_not_hold_a_client_of_far_larger_jobs)
{
    start_patient(true);
    assert_lanes_stay_busy(LANE_LIGHT, world.backend.tuning.light_lanes, LIGHT_BYTES,
                           5 * LIGHT_BYTES);
}

TEST(a_batch_of_small_stats_stops_where_the_backend_wants)
{
    start();
    world.best_op_count = 50;
    world_submit(0, 500, WORK_STATS, 100, 0);
    while (world_completed(0) < 500)
        world_turn(~0U);
    assert_int_equal(world_count(batches_largest), 50);
}

TEST(resident_bytes_count_for_less_of_a_batch_unless_a_step_is_costly)
{
    world_start_with((struct world_options){.slice_ns = 1500 * NS_PER_US});
    world.backend.tuning.resident_shift = 4;
    world_submit(1, 20, WORK_BLUR, 2 * MIB, world_add_buffer(1, 2 * MIB));
    while (world_completed(1) < 20)
        world_turn(~0U);
    assert_int_equal(world_count(batches_largest), 4);

    world_submit(0, 100, WORK_STATS, 4 * MIB, world_add_buffer(0, 4 * MIB));
    while (world_completed(0) < 100)
        world_turn(~0U);
    assert_int_equal(world_count(batches_largest), 16);
}

TEST(memory_that_is_not_pinned_is_copied_on_another_thread)
{
    start();
    world.region.device = NULL;
    world_submit(0, 100, WORK_STATS, LIGHT_BYTES, 0);
    world_submit(1, 1, WORK_STATS, 3 * MIB, 0);
    while (world_count(jobs_completed) < 101)
        world_turn(~0U);
    /* Small copies share a call, and a large one has a call for each fill of the staging. */
    assert_in_range(world.host_calls, 5, 7);
    assert_int_equal(world_count(jobs_staged), 101);
}

TEST(a_failed_launch_fails_its_batch_and_nothing_after)
{
    start();
    for (size_t i = 0; i < 3; i++) {
        world_submit(0, 1, WORK_STATS, i == 1 ? 50 * MIB : MIB, 0);
        world.launch_fails = i < 2;
        world_turn(0);
        world.launch_fails = false;
        while (world_completed(0) == i)
            world_turn(~0U);
        assert_int_equal(world_ring(0)->results[i].status, i < 2 ? STATUS_DEVICE : STATUS_OK);
    }
    assert_contains(world_ring(0)->messages[1], "the launch failed");
}

TEST(while_a_job_is_suspected_all_run_one_at_a_time)
{
    struct client *client = NULL;
    struct error error;

    start();
    client = world.clients[0];
    world_submit(0, 3, WORK_STATS, MIB, 0);
    client_stop(client);
    client_ring(client)->closed = false;
    journal_set_marks(client_ring(client)->journal, 2, JOURNAL_SUSPECT);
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
        cmocka_unit_test_teardown(shares_are_equal_whatever_the_depth, world_stop),
        cmocka_unit_test_teardown(shares_of_small_jobs_are_equal_too, world_stop),
        cmocka_unit_test_teardown(shares_are_of_bytes_and_not_of_jobs, world_stop),
        cmocka_unit_test_teardown(each_priority_gets_four_times_the_next_and_the_lowest_is_served,
                                  world_stop),
        cmocka_unit_test(stacks_and_single_jobs_get_equal_shares),
        cmocka_unit_test_teardown(priorities_hold_for_stacks, world_stop),
        cmocka_unit_test_teardown(a_lone_job_waits_for_one_batch_of_a_long_stack, world_stop),
        cmocka_unit_test_teardown(a_client_that_leaves_drops_the_rest_of_its_stack, world_stop),
        cmocka_unit_test_teardown(a_failed_launch_fails_a_stack_as_a_whole_and_once, world_stop),
        cmocka_unit_test_teardown(a_ring_full_of_long_stacks_is_not_read_in_one_turn, world_stop),
        cmocka_unit_test_teardown(an_idle_client_hoards_nothing, world_stop),
        cmocka_unit_test_teardown(a_run_of_new_connections_starves_nobody, world_stop),
        cmocka_unit_test_teardown(
            strict_lanes_wait_for_a_lone_large_job_only_while_its_client_comes_straight_back,
            world_stop),
        cmocka_unit_test_teardown(strict_lanes_wait_for_a_smaller_job_among_several_clients,
                                  world_stop),
        cmocka_unit_test_teardown(by_default_heavy_lanes_never_wait, world_stop),
        cmocka_unit_test_teardown(light_lanes_never_wait, world_stop),
        cmocka_unit_test_teardown(strict_shares_are_equal_even_with_one_small_job_in_flight,
                                  world_stop),
        cmocka_unit_test_teardown(strict_shares_do_not_hold_a_client_of_far_larger_jobs,
                                  world_stop),
        cmocka_unit_test_teardown(a_batch_of_small_stats_stops_where_the_backend_wants, world_stop),
        cmocka_unit_test_teardown(resident_bytes_count_for_less_of_a_batch_unless_a_step_is_costly,
                                  world_stop),
        cmocka_unit_test_teardown(memory_that_is_not_pinned_is_copied_on_another_thread,
                                  world_stop),
        cmocka_unit_test_teardown(a_failed_launch_fails_its_batch_and_nothing_after, world_stop),
        cmocka_unit_test_teardown(while_a_job_is_suspected_all_run_one_at_a_time, world_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

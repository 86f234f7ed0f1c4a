/* The memory planner. Every turn of the world checks the budget and the quotas. */
#include "proto/util/clock.h"
#include "tests/support/world.h"

#define BUFFERS 6U

static void turns(unsigned count)
{
    while (count--)
        world_turn(~0U);
}

/* Other processes come and go every few hundred turns, and sometimes the device lies. */
static void shift_memory(uint64_t *seed)
{
    if (random_below(seed, 150))
        return;
    world.taken = random_below(seed, 2) ? 0 : WORLD_TOTAL_BYTES - random_below(seed, 128) * MIB;
    world.taken = min_u64(world.taken, WORLD_TOTAL_BYTES - world.allocated);
    world.unreported = world.taken && random_below(seed, 2) ? random_below(seed, 64) * MIB : 0;
}

static void submit_anything(uint64_t *seed, unsigned client, const uint64_t *buffers, uint64_t most)
{
    const uint64_t size = max_u64((most >> random_below(seed, 10)) / KIB * KIB, 128 * KIB);

    switch (random_below(seed, 4)) {
    case 0:
        world_submit(client, 1, WORK_STATS, random_below(seed, 100000000) >> random_below(seed, 16),
                     0);
        break;
    case 1:
        world_submit(client, 1, WORK_WHOLE, size, 0);
        break;
    default:
        world_submit(client, 1, (enum work)random_below(seed, 2), 2 * MIB,
                     buffers[random_below(seed, BUFFERS)]);
    }
}

/* Together, a stack's items may need more than the budget. */
static void submit_stack(uint64_t *seed, unsigned client, const uint64_t *buffers, uint64_t most)
{
    static const enum work works[] = {WORK_STATS, WORK_WHOLE, WORK_FLIP};
    const enum work work = works[random_below(seed, COUNT(works))];
    const uint64_t size = max_u64((most >> (2 + random_below(seed, 8))) / KIB * KIB, 128 * KIB);

    world.stack[client] = 2 + random_below(seed, 7);
    if (random_below(seed, 3))
        world_submit(client, 1, work, size, 0);
    else
        world_submit(client, 1, work, 256 * KIB, buffers[random_below(seed, BUFFERS)]);
}

/* With `has_stacks`, one client of each user submits only stacks. */
static void simulate(uint64_t seed, struct memory_limits limits, bool has_stacks, uint64_t slice_ns)
{
    const uint64_t most = limits.user_device_bytes ? limits.user_device_bytes : limits.device_bytes;
    uint64_t buffers[WORLD_CLIENTS][BUFFERS];
    uint64_t submitted_at[WORLD_CLIENTS][RING_SLOTS];
    uint64_t seen[WORLD_CLIENTS] = {0};
    uint64_t items[WORLD_CLIENTS] = {0};
    bool waiting[WORLD_CLIENTS][RING_SLOTS] = {0};
    uint64_t plenty_turns = 0;

    world_start_with((struct world_options){limits, {0, 0, 1, 1}, slice_ns, seed % 4 < 2, NULL});
    for (unsigned i = 0; i < WORLD_CLIENTS * BUFFERS; i++)
        buffers[i / BUFFERS][i % BUFFERS] =
            world_add_buffer(i / BUFFERS, 2 * MIB * (1 + random_below(&seed, 8)));
    for (unsigned turn = 0; turn < 20000; turn++) {
        const unsigned client = turn % WORLD_CLIENTS;
        const uint64_t slot = world.submitted[client] % RING_SLOTS;

        shift_memory(&seed);
        plenty_turns += world.taken == 0;
        if (world.submitted[client] - world_completed(client) < 4 && !waiting[client][slot]) {
            submitted_at[client][slot] = plenty_turns;
            waiting[client][slot] = true;
            if (has_stacks && client % 2)
                submit_stack(&seed, client, buffers[client], most);
            else
                submit_anything(&seed, client, buffers[client], most);
            items[client] += max_u64(world.stack[client], 1);
        }
        world_turn(random_next(&seed));
        for (; seen[client] < world_completed(client); seen[client]++)
            waiting[client][ring_queue_get(&world_ring(client)->completed, seen[client])] = false;
        /* No job is starved: none outlasts this many turns in which the memory was there. */
        for (unsigned i = 0; turn % 101 == 0 && i < RING_SLOTS; i++)
            assert_true(!waiting[client][i] || plenty_turns - submitted_at[client][i] < 2500);
    }
    assert_int_equal(world_count(jobs_failed), 0);
    assert_true(world_count(jobs_completed) > 300 && world_count(jobs_streamed) > 10);
    assert_true(world_count(memory_failed_allocations) > 0 && world_count(buffers_spills) > 50 &&
                world_count(batches_cut) > 0);
    assert_int_equal(world_count(batches_sliced) > 100, slice_ns > 0);
    assert_int_equal(world_stop(NULL), 0);
    /* However often its batch was undone, each item has run once. */
    assert_memory_equal(world.items_launched, items, sizeof items);
}

TEST(shifting_free_memory_breaks_no_budget_and_starves_no_job)
{
    for (uint64_t seed = 1; seed <= 36; seed++)
        simulate(seed,
                 (struct memory_limits){.device_bytes = 64 * MIB,
                                        .user_device_bytes = seed % 2 ? 0 : 40 * MIB},
                 seed > 12 && seed <= 30, seed > 24 ? 100 * NS_PER_US : 0);
}

TEST(a_job_that_needs_the_whole_budget_gets_it)
{
    int count = 0;

    world_start((struct memory_limits){.device_bytes = 8 * MIB});
    const uint64_t buffer = world_add_buffer(0, 2 * MIB);
    for (; world_completed(2) == 0 && count < 200; count++) {
        world_submit(0, 1, WORK_STATS, MIB, buffer);
        world_submit(1, 1, WORK_STATS, MIB, 0);
        if (count == 20)
            world_submit(2, 1, WORK_WHOLE, 8 * MIB, 0);
        world_turn(1U << count % 5 | 1U << 31);
    }
    assert_in_range(count, 21, 60);
    assert_int_equal(world_count(jobs_failed), 0);
}

/* One lane finishes at a time, so the memory is never all free unless the others hold back. */
TEST(smaller_jobs_do_not_overtake_one_that_waits_for_running_batches)
{
    world_start((struct memory_limits){.device_bytes = 8 * MIB});
    world_submit(0, 500, WORK_STATS, MIB, 0);
    world_turn(0);
    world_submit(2, 1, WORK_WHOLE, 8 * MIB, 0);
    for (unsigned turn = 0; turn < 30; turn++)
        world_turn(1U << turn % 5);
    assert_int_equal(world_completed(2), 1);
    assert_true(world_completed(0) < 500);
}

TEST(a_failed_allocation_shrinks_the_batch_and_it_grows_back)
{
    world_start((struct memory_limits){0});
    world.unreported = WORLD_TOTAL_BYTES - 3 * MIB;
    world_submit(0, 200, WORK_WHOLE, 512 * KIB, 0);
    turns(60);
    assert_true(world_count(memory_failed_allocations) > 0 && world_completed(0) > 20);
    assert_in_range(world_count(batches_largest), 1, 6);
    world.unreported = 0;
    turns(2000);
    world_submit(0, 200, WORK_WHOLE, 512 * KIB, 0);
    turns(100);
    assert_int_equal(world_count(batches_largest), 16);
    assert_int_equal(world_count(jobs_completed), 400);
}

TEST(after_that_comes_a_spill_then_a_wait_and_then_one_failure)
{
    world_start((struct memory_limits){.wait_ns = 500 * NS_PER_MS});
    world_submit(0, 1, WORK_STATS, MIB, world_add_buffer(0, 10 * MIB));
    turns(5);
    world.unreported = WORLD_TOTAL_BYTES - 24 * MIB;
    world_submit(0, 1, WORK_WHOLE, 20 * MIB, 0);
    turns(20);
    assert_int_equal(world_count(buffers_spills), 1);
    assert_int_equal(world_count(jobs_completed), 2);

    world_submit(0, 1, WORK_WHOLE, 30 * MIB, 0);
    for (int i = 0; i < 49; i++) {
        world_submit(1, 1, WORK_WHOLE, MIB, 0);
        turns(10);
    }
    assert_int_equal(world_completed(0), 2);
    assert_true(world_completed(1) > 45);
    turns(30);
    assert_int_equal(world_count(jobs_failed), 1);
    assert_contains(world_ring(0)->messages[2], "needs 31457280 bytes");
    assert_contains(world_ring(0)->messages[2], "the card is full");
}

TEST(a_job_waits_for_another_process_and_holds_up_no_other_client)
{
    world_start((struct memory_limits){0});
    world.taken = WORLD_TOTAL_BYTES - 64 * MIB;
    world_submit(0, 1, WORK_WHOLE, 100 * MIB, 0);
    world_submit(1, 1, WORK_STATS, 300 * MIB, 0);
    turns(300);
    assert_int_equal(world_count(memory_budget), 32 * MIB);
    assert_int_equal(world_completed(0), 0);
    assert_int_equal(world_completed(1), 1);
    world.taken = 0;
    turns(110);
    assert_int_equal(world_count(jobs_completed), 2);
    assert_int_equal(world_count(memory_failed_allocations), 0);
}

TEST(a_job_whose_batch_was_undone_can_still_be_cancelled_or_expire)
{
    world_start((struct memory_limits){0});
    world.unreported = WORLD_TOTAL_BYTES;
    world_submit(0, 1, WORK_STATS, 64 * MIB, 0);
    world.deadline_ms = ring_clock_ms(world.intake.now_ns) + 100;
    world_submit(2, 1, WORK_STATS, 64 * MIB, 0);
    turns(50);
    assert_true(world_count(memory_failed_allocations) > 0 && world_count(jobs_failed) == 0);
    world_cancel(0, 0);
    turns(100);
    assert_int_equal(world_count(jobs_failed), 2);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_CANCELLED);
    assert_int_equal(world_ring(2)->results[0].status, STATUS_EXPIRED);
}

TEST(a_stack_needs_room_for_only_one_item)
{
    world_start((struct memory_limits){.device_bytes = 8 * MIB});
    world.stack[0] = 30;
    world_submit(0, 1, WORK_FLIP, 8 * MIB, 0);
    world_submit(0, 1, WORK_STATS, 20 * MIB, 0);
    world_submit(0, 1, WORK_WHOLE, 9 * MIB, 0);
    turns(500);
    assert_int_equal(world_count(jobs_completed), 2);
    assert_int_equal(world.items_launched[0], 60);
    assert_contains(world_ring(0)->messages[2], "needs 9437184 bytes");
}

TEST(a_stack_whose_batch_was_undone_has_not_started)
{
    world_start((struct memory_limits){0});
    world.unreported = WORLD_TOTAL_BYTES;
    world.stack[0] = 30;
    world_submit(0, 2, WORK_FLIP, 128 * KIB, 0);
    turns(1);
    assert_true(world_count(memory_failed_allocations) > 0);
    world_cancel(0, 0);
    turns(5);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_CANCELLED);
    world.unreported = 0;
    turns(500);
    assert_int_equal(world_count(jobs_completed), 1);
    assert_int_equal(world.items_launched[0], 30);
}

TEST(a_stack_that_has_started_can_run_out_of_memory)
{
    world_start((struct memory_limits){.wait_ns = 50 * NS_PER_MS});
    world.stack[0] = 30;
    world_submit(0, 1, WORK_FLIP, 64 * MIB, 0);
    world_turn(0);
    turns(3);
    assert_int_equal(world_completed(0), 0);

    /* Another process takes each byte that the worker frees. */
    for (int turn = 0; turn < 1000; turn++) {
        world.taken = WORLD_TOTAL_BYTES;
        memory_refresh(&world.scheduler.memory, world.intake.now_ns, true);
        turns(1);
    }
    assert_in_range(world.items_launched[0], 4, 29);
    assert_int_equal(world_ring(0)->results[0].status, STATUS_NO_MEMORY);
    assert_int_equal(world_count(jobs_failed), 1);
}

TEST(other_clients_jobs_pass_a_slab_that_is_moving)
{
    world_start((struct memory_limits){.device_bytes = 64 * MIB});
    for (uint64_t round = 1; round <= 2; round++) {
        /* The second buffer must wait for the first to spill. */
        world_submit(0, 1, WORK_STATS, MIB, world_add_buffer(0, 40 * MIB));
        world_submit(2, 100, WORK_WHOLE, MIB, 0);
        for (int turn = 0; turn < 300; turn++)
            world_turn(~0U >> 1);
        assert_int_equal(world.scheduler.memory.moves, 1);
        assert_int_equal(world_completed(0), round - 1);
        assert_int_equal(world_completed(2), 100 * round);
        turns(10);
        assert_int_equal(world_completed(0), round);
    }
}

/* Each move takes so long that a client which did not keep its precedence would never run. */
TEST(clients_whose_slabs_do_not_fit_together_take_turns)
{
    world_start((struct memory_limits){.device_bytes = 64 * MIB});
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        world_submit(i, 1, WORK_STATS, MIB, world_add_buffer(i, 40 * MIB));
    for (unsigned turn = 0; turn < 200; turn++) {
        world.turn_ns = turn % 8 == 6 ? NS_PER_S : NS_PER_MS;
        world_turn(~0U >> (turn % 8 != 7));
    }
    assert_int_equal(world_count(jobs_completed), WORLD_CLIENTS);
    assert_int_equal(world_count(buffers_loads), WORLD_CLIENTS);
}

TEST(nothing_is_allocated_until_an_earlier_workers_slabs_are_counted)
{
    world_start((struct memory_limits){.device_bytes = 64 * MIB, .wait_ns = NS_PER_MS});
    world.scheduler.memory.is_adopting = true;
    world_submit(0, 1, WORK_WHOLE, 46 * MIB, 0);
    turns(20);
    assert_int_equal(world_count(memory_peak) + world_completed(0), 0);
    world.scheduler.memory.is_adopting = false;
    turns(2);
    assert_int_equal(world_count(jobs_completed), 1);
}

TEST(steady_work_allocates_nothing)
{
    world_start((struct memory_limits){.device_bytes = 48 * MIB});
    world_submit(0, 2000, WORK_WHOLE, 3 * MIB, 0);
    turns(300);
    assert_true(world_completed(0) > 1000);
    assert_int_equal(world.allocations, world.backend.tuning.heavy_lanes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shifting_free_memory_breaks_no_budget_and_starves_no_job),
        cmocka_unit_test_teardown(a_job_that_needs_the_whole_budget_gets_it, world_stop),
        cmocka_unit_test_teardown(smaller_jobs_do_not_overtake_one_that_waits_for_running_batches,
                                  world_stop),
        cmocka_unit_test_teardown(a_failed_allocation_shrinks_the_batch_and_it_grows_back,
                                  world_stop),
        cmocka_unit_test_teardown(after_that_comes_a_spill_then_a_wait_and_then_one_failure,
                                  world_stop),
        cmocka_unit_test_teardown(a_job_waits_for_another_process_and_holds_up_no_other_client,
                                  world_stop),
        cmocka_unit_test_teardown(a_job_whose_batch_was_undone_can_still_be_cancelled_or_expire,
                                  world_stop),
        cmocka_unit_test_teardown(a_stack_needs_room_for_only_one_item, world_stop),
        cmocka_unit_test_teardown(a_stack_whose_batch_was_undone_has_not_started, world_stop),
        cmocka_unit_test_teardown(a_stack_that_has_started_can_run_out_of_memory, world_stop),
        cmocka_unit_test_teardown(other_clients_jobs_pass_a_slab_that_is_moving, world_stop),
        cmocka_unit_test_teardown(clients_whose_slabs_do_not_fit_together_take_turns, world_stop),
        cmocka_unit_test_teardown(nothing_is_allocated_until_an_earlier_workers_slabs_are_counted,
                                  world_stop),
        cmocka_unit_test_teardown(steady_work_allocates_nothing, world_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* Shares of device time, on a pretend device whose batches take as long as their work. */
#include "proto/util/clock.h"
#include "tests/support/world.h"

#include <math.h>

#define SLICE_NS (500 * NS_PER_US)
/* A blur of this size is estimated at about 4 microseconds. */
#define SMALL_BYTES (100 * KIB)

struct load {
    uint64_t sizes[WORLD_CLIENTS]; /* 0 for an idle client */
    unsigned weights[WORLD_CLIENTS];
    uint64_t longest_gap_ns[WORLD_CLIENTS]; /* between two batches with the client's work */
};

static void set_priority(struct load *load, unsigned client, uint32_t priority)
{
    world_ring(client)->header->priority = priority;
    load->weights[client] = priority == RING_HIGH_PRIORITY  ? 16
                            : priority == RING_LOW_PRIORITY ? 1
                                                            : 4;
}

/* Every client always has jobs waiting. Afterwards `world.device_ns` covers only this call. */
static void run_for(struct load *load, uint64_t ns)
{
    const uint64_t start_ns = world.intake.now_ns;
    uint64_t served_ns[WORLD_CLIENTS] = {0};
    uint64_t seen_ns[WORLD_CLIENTS] = {0};

    memset(world.device_ns, 0, sizeof world.device_ns);
    memset(load->longest_gap_ns, 0, sizeof load->longest_gap_ns);
    while (world.intake.now_ns - start_ns < ns) {
        for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
            const uint64_t depth = load->sizes[i] ? 8 + 100 * MIB / load->sizes[i] : 0;
            const uint64_t now_ns = world.intake.now_ns - start_ns;

            if (!client_ring(world.clients[i])->closed && depth)
                world_submit(i, (unsigned)(depth - (world.submitted[i] - world_completed(i))),
                             WORK_BLUR, load->sizes[i], 0);
            load->longest_gap_ns[i] = max_u64(load->longest_gap_ns[i], now_ns - served_ns[i]);
            served_ns[i] = world.device_ns[i] == seen_ns[i] ? served_ns[i] : now_ns;
            seen_ns[i] = world.device_ns[i];
        }
        world_advance();
    }
}

static double share_of(unsigned client)
{
    uint64_t total = 0;

    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        total += world.device_ns[i];
    return (double)world.device_ns[client] / (double)total;
}

/* Users share by their highest priorities, and then a user's clients by their own. */
static double due_of(const struct load *load, const uint32_t *uids, unsigned client)
{
    double users[WORLD_CLIENTS] = {0};
    double all_users = 0;
    double own_clients = 0;

    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        users[uids[i]] = fmax(users[uids[i]], load->weights[i]);
        own_clients += uids[i] == uids[client] ? load->weights[i] : 0;
    }
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        all_users += users[i];
    return users[uids[client]] / all_users * load->weights[client] / own_clients;
}

static void assert_near(double value, double due, const char *what, uint64_t seed)
{
    if (fabs(value / due - 1) > 0.1)
        fail_msg("with seed %d, %s is %g, and %g is due", (int)seed, what, value, due);
}

/* The first two clients' costs differ a thousandfold, and their estimates are wrong tenfold. */
static void simulate(uint64_t number)
{
    struct world_options options = {.slice_ns = SLICE_NS, .lanes_compete = number % 2};
    struct load load = {.sizes = {SMALL_BYTES, 1000 * SMALL_BYTES}};
    uint64_t seed = number;

    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        options.uids[i] = random_below(&seed, 3);
    world_start_with(options);
    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        const uint32_t draw = random_below(&seed, 1000);

        load.sizes[i] = i < 2 ? load.sizes[i] : SMALL_BYTES << random_below(&seed, 10);
        world.slowness[i] = i < 2 ? (draw % 2 ? 10 : 0.1) : pow(10, draw / 500.0 - 1);
        set_priority(&load, i, number % 3 ? 0 : random_below(&seed, 3));
    }
    run_for(&load, 300 * SLICE_NS);
    run_for(&load, 2000 * SLICE_NS);
    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        const double due = due_of(&load, options.uids, i);

        assert_near(share_of(i), due, "a share", number);
        /* Nobody starves: each waits no longer than its share of a few slices implies. */
        assert_in_range(load.longest_gap_ns[i], 0, (uint64_t)(12 * SLICE_NS / due));
    }
    assert_int_equal(world_count(jobs_failed), 0);
    assert_int_equal(world_stop(NULL), 0);
}

TEST(shares_of_time_hold_whatever_the_costs_and_the_first_estimates)
{
    for (uint64_t seed = 1; seed <= 30; seed++)
        simulate(seed);
}

TEST(more_connections_give_a_user_nothing)
{
    struct load load = {.sizes = {MIB, MIB, MIB, MIB}};

    world_start_with((struct world_options){.uids = {0, 0, 0, 1}, .slice_ns = SLICE_NS});
    run_for(&load, 500 * SLICE_NS);
    assert_near(share_of(3), 1 / 2.0, "the lone connection's share", 0);
    assert_near(share_of(0), 1 / 6.0, "another's share", 0);
}

TEST(a_user_who_may_not_have_high_priority_gets_normal)
{
    struct load load = {.sizes = {MIB, MIB, MIB}};

    world_start_with((struct world_options){.uids = {0, 1, 2}, .slice_ns = SLICE_NS});
    set_priority(&load, 0, RING_HIGH_PRIORITY);
    set_priority(&load, 1, RING_HIGH_PRIORITY);
    world.clients[1]->denies_high_priority = true;
    run_for(&load, 500 * SLICE_NS);
    assert_near(share_of(1), share_of(2), "the denied client's share", 0);
    assert_near(share_of(0), 4 * share_of(2), "the other's share", 0);
}

TEST(each_users_time_and_waits_are_counted)
{
    for (int lanes_compete = 0; lanes_compete < 2; lanes_compete++) {
        struct load load = {.sizes = {MIB, 50 * MIB}};
        uint64_t before_ns[2];
        uint64_t waits = 0;

        world_start_with((struct world_options){
            .uids = {0, 1}, .slice_ns = SLICE_NS, .lanes_compete = lanes_compete});
        world.slowness[1] = 3;
        set_priority(&load, 0, RING_HIGH_PRIORITY);
        run_for(&load, 100 * SLICE_NS);
        for (unsigned user = 0; user < 2; user++)
            before_ns[user] = counter_get(&world.counters.users[user].device_ns);
        run_for(&load, 1000 * SLICE_NS);
        for (unsigned user = 0; user < 2; user++)
            assert_near(
                (double)(counter_get(&world.counters.users[user].device_ns) - before_ns[user]),
                (double)world.device_ns[user], "a user's time", 0);
        assert_int_equal(world_stop(NULL), 0);
        /* A job in many slices waits once. */
        for (unsigned bucket = 0; bucket < WAIT_BUCKETS; bucket++)
            waits += counter_get(&world.counters.users[1].waits[bucket]);
        assert_int_equal(waits, world.submitted[1]);
    }
}

TEST(one_delayed_batch_hardly_changes_an_estimate)
{
    struct corrections corrections;

    corrections_init(&corrections);
    assert_false(corrections_learn(&corrections, 1, 100));
    assert_true(corrections.factors[0] < 1.5F && corrections.factors[1] == 1);
    for (int i = 0; i < 100; i++)
        (void)corrections_learn(&corrections, 1, 100);
    /* A time that does not shrink with the work cannot make the slices ever smaller. */
    assert_true(corrections.factors[0] == 64 && corrections_learn(&corrections, 1, 100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_of_time_hold_whatever_the_costs_and_the_first_estimates),
        cmocka_unit_test_teardown(more_connections_give_a_user_nothing, world_stop),
        cmocka_unit_test_teardown(a_user_who_may_not_have_high_priority_gets_normal, world_stop),
        cmocka_unit_test(each_users_time_and_waits_are_counted),
        cmocka_unit_test(one_delayed_batch_hardly_changes_an_estimate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* Buffers that are lent to their client. */
#include "tests/support/borrower.h"
#include "tests/support/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static cubatch_buffer new_lendable(cubatch *gpu, uint64_t size)
{
    cubatch_buffer buffer = 0;

    assert_ok(cubatch_buffer_alloc_lendable(gpu, size, &buffer));
    return buffer;
}

static int lend(cubatch *gpu, cubatch_buffer buffer)
{
    struct cubatch_loan loan;
    const int status = cubatch_buffer_lend(gpu, buffer, &loan);

    assert_int_equal(status ? loan.fd + 1 : close(loan.fd), 0);
    return status;
}

/* The mapping has `size` bytes of that seed, and nothing but zeros after them. */
static void assert_shows(const struct borrowed *borrowed, uint64_t size, uint64_t seed)
{
    uint8_t *expected = required(calloc(1, borrowed->loan.size));
    uint8_t *seen = borrowed_read(borrowed);

    random_fill(&seed, expected, size);
    assert_true(memcmp(seen, expected, borrowed->loan.size) == 0);
    free(seen);
    free(expected);
}

TEST(a_borrower_sees_what_jobs_write_and_nothing_else)
{
    const int descriptors = count_descriptors(&fixture_daemon);
    cubatch *other = connect_to(&fixture_daemon);
    cubatch *gpu = connect_to(&fixture_daemon);

    /* The device is likely to hand out this memory next. */
    assert_ok(cubatch_buffer_free(other, new_filled(other, 2 * MIB, 1)));
    new_filled(gpu, 500, 2);
    const cubatch_buffer buffer = new_lendable(gpu, 1001);
    const struct borrowed borrowed = borrowed_map(gpu, buffer);
    new_filled(gpu, 500, 3);

    assert_int_equal(borrowed.loan.size, 2 * MIB);
    assert_shows(&borrowed, 0, 0);
    fill_buffer(gpu, buffer, 1001, 4);
    assert_shows(&borrowed, 1001, 4);
    assert_ok(lend(gpu, buffer));
    assert_true(test_daemon_number(&fixture_daemon, "buffers", "lent_bytes") == 2.0 * MIB);

    /* The memory is still the borrower's, so no later buffer is put there. */
    assert_ok(cubatch_buffer_free(gpu, buffer));
    assert_true(test_daemon_number(&fixture_daemon, "buffers", "lent_bytes") == 0);
    for (uint64_t seed = 5; seed < 9; seed++)
        new_filled(other, 2 * MIB, seed);
    cubatch_close(gpu);
    cubatch_close(other);
    assert_nothing_left(&fixture_daemon, descriptors);
    assert_shows(&borrowed, 1001, 4);
    borrowed_unmap(&borrowed);
}

TEST(refusals)
{
    cubatch *other = connect_to(&fixture_daemon);
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_buffer buffer = new_lendable(gpu, 1);
    struct cubatch_loan loan;

    assert_fails(lend(other, buffer), CUBATCH_BAD_HANDLE, "not this connection's");
    assert_fails(lend(gpu, 0), CUBATCH_BAD_HANDLE, "");
    assert_fails(lend(gpu, UINT64_MAX), CUBATCH_BAD_HANDLE, "");
    assert_fails(cubatch_buffer_lend(gpu, buffer, NULL), CUBATCH_BAD_REQUEST, "NULL");
    assert_fails(cubatch_buffer_lend(NULL, buffer, &loan), CUBATCH_BAD_REQUEST, "NULL");
    assert_ok(cubatch_buffer_free(gpu, buffer));
    assert_fails(lend(gpu, buffer), CUBATCH_BAD_HANDLE, "freed");
    assert_fails(cubatch_buffer_alloc_lendable(gpu, 0, &buffer), CUBATCH_BAD_REQUEST, "empty");
    assert_fails(lend(gpu, new_filled(gpu, 256 * KIB, 1)), CUBATCH_BAD_REQUEST, "as lendable");
    assert_ok(lend(gpu, new_filled(gpu, 256 * KIB + 1, 1)));
    cubatch_close(gpu);
    cubatch_close(other);
}

static void make_others_spill(const struct test_daemon *daemon)
{
    const double spills = test_daemon_number(daemon, "buffers", "spills");
    cubatch *other = connect_to(daemon);

    for (uint64_t seed = 0; seed < 5; seed++)
        new_filled(other, 2 * MIB, seed);
    assert_true(test_daemon_number(daemon, "buffers", "spills") > spills);
    cubatch_close(other);
}

TEST(a_lent_buffer_stays_on_the_device_also_with_a_new_worker)
{
    struct test_daemon daemon;

    assert_true(
        test_daemon_start(&daemon, fixture_backend, "--device-memory 8M --memory-wait-ms 100"));
    cubatch *gpu = connect_to(&daemon);
    const cubatch_buffer buffer = new_filled(gpu, 3 * MIB, 1);
    const cubatch_buffer large = new_lendable(gpu, 6 * MIB);
    make_others_spill(&daemon);
    assert_int_equal(place_of(gpu, buffer), CUBATCH_SPILLED);

    const struct borrowed borrowed = borrowed_map(gpu, buffer);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        make_others_spill(&daemon);
        assert_int_equal(place_of(gpu, buffer), CUBATCH_ON_DEVICE);
        assert_shows(&borrowed, 3 * MIB, seed);
        fill_buffer(gpu, buffer, 3 * MIB, seed + 1);
        assert_shows(&borrowed, 3 * MIB, seed + 1);
        assert_fails(cubatch_buffer_upload(gpu, large, 0, "x", 1), CUBATCH_NO_MEMORY,
                     "there are 8388608, of which lent buffers hold 4194304");
        assert_fails(lend(gpu, new_lendable(gpu, 4 * MIB)), CUBATCH_NO_MEMORY,
                     "three quarters of the budget of 8388608, and they hold 4194304");
        if (seed == 1) {
            assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
            assert_status_becomes(&daemon, "worker", "restarts", 1);
        }
    }
    assert_ok(cubatch_buffer_free(gpu, buffer));
    assert_ok(lend(gpu, large));
    assert_true(test_daemon_number(&daemon, "memory", "peak") <= 8.0 * MIB);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
    assert_shows(&borrowed, 3 * MIB, 3);
    borrowed_unmap(&borrowed);
}

TEST(a_lent_buffer_counts_against_its_users_quota)
{
    struct test_daemon daemon;

    assert_true(test_daemon_start(&daemon, fixture_backend,
                                  "--user-device-memory 8M --memory-wait-ms 100"));
    cubatch *gpu = connect_to(&daemon);
    cubatch *second = connect_to(&daemon);
    const cubatch_buffer lent = new_lendable(gpu, 4 * MIB);
    const cubatch_buffer from = new_filled(second, 4 * MIB, 1);
    const struct cubatch_job copy = {.flags = CUBATCH_COPY,
                                     .input = {{.buffer = from, .size = 1}},
                                     .output = {.buffer = new_lendable(second, 1), .size = 1}};

    assert_ok(lend(gpu, lent));
    assert_fails(lend(second, from), CUBATCH_QUOTA, "three quarters of the user's quota");
    /* Each of its buffers would fit beside the lent one, and one is on the device already. */
    assert_fails(cubatch_run(second, NULL, &copy, NULL), CUBATCH_NO_MEMORY, "lent buffers hold");
    make_others_spill(&daemon);
    assert_int_equal(place_of(gpu, lent), CUBATCH_ON_DEVICE);
    assert_ok(cubatch_buffer_free(gpu, lent));
    assert_ok(cubatch_run(second, NULL, &copy, NULL));
    cubatch_close(second);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

struct neighbour {
    cubatch *gpu;
    cubatch_buffer buffers[4];
    atomic_bool stops;
    int status;
};

/* Its buffers do not fit together, so some slab is nearly always moving. */
static void *keep_slabs_moving(void *untyped)
{
    struct neighbour *neighbour = untyped;

    for (size_t i = 0; !neighbour->stops && !neighbour->status; i++)
        neighbour->status = cubatch_buffer_upload(
            neighbour->gpu, neighbour->buffers[i % COUNT(neighbour->buffers)], 0, "x", 1);
    return NULL;
}

TEST(lending_is_right_while_slabs_move_and_workers_die)
{
    const bool is_cpu = strcmp(fixture_backend, "cpu") == 0;
    struct neighbour neighbour = {0};
    struct test_daemon daemon;
    uint64_t random = 18;
    pthread_t thread;

    assert_true(test_daemon_start(&daemon, fixture_backend, "--device-memory 6M"));
    cubatch *gpu = connect_to(&daemon);
    neighbour.gpu = connect_to(&daemon);
    for (size_t i = 0; i < COUNT(neighbour.buffers); i++)
        neighbour.buffers[i] = new_lendable(neighbour.gpu, 1);
    assert_int_equal(pthread_create(&thread, NULL, keep_slabs_moving, &neighbour), 0);
    for (uint64_t round = 0; round < 12; round++) {
        const cubatch_buffer buffer = new_lendable(gpu, 5000);

        fill_buffer(gpu, buffer, 5000, round);
        sleep_ms((unsigned)random_below(&random, 8));
        if (round == 5 || (is_cpu && round % 3 == 0))
            assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);

        const struct borrowed borrowed = borrowed_map(gpu, buffer);
        assert_shows(&borrowed, 5000, round);
        fill_buffer(gpu, buffer, 5000, round + 100);
        assert_shows(&borrowed, 5000, round + 100);
        borrowed_unmap(&borrowed);
        assert_ok(cubatch_buffer_free(gpu, buffer));
    }
    neighbour.stops = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(neighbour.status, CUBATCH_OK);
    cubatch_close(neighbour.gpu);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

/* The variable tells the imitation how to fail. */
static void start_without_exports(struct test_daemon *daemon, const char *how, const char *options)
{
    const char *usual = test_daemon_program;

    test_daemon_program = "cubatchd-fragile";
    assert_int_equal(setenv("CUBATCH_NO_SLABS", how, 1), 0);
    assert_true(test_daemon_start(daemon, "cpu", options));
    assert_int_equal(unsetenv("CUBATCH_NO_SLABS"), 0);
    test_daemon_program = usual;
}

TEST(a_device_that_gives_no_memory_to_export)
{
    struct test_daemon daemon;

    if (strcmp(fixture_backend, "cpu") != 0)
        skip_because("only the CPU backend can imitate this fault");
    for (int is_full = 0; is_full < 2; is_full++) {
        start_without_exports(&daemon, is_full ? "full" : "unsupported",
                              is_full ? "--memory-wait-ms 50" : NULL);
        cubatch *gpu = connect_to(&daemon);
        const cubatch_buffer buffer = new_lendable(gpu, 1);

        assert_fails(lend(gpu, buffer), is_full ? CUBATCH_NO_MEMORY : CUBATCH_DEVICE,
                     is_full ? "there is no room" : "can be exported: cuMemCreate");
        assert_int_equal(place_of(gpu, buffer), CUBATCH_UNUSED);
        assert_true(test_daemon_number(&daemon, "buffers", "lent_bytes") == 0);
        assert_true(test_daemon_number(&daemon, "worker", "restarts") == 0);
        cubatch_close(gpu);
        assert_true(test_daemon_stop(&daemon, SIGTERM));
    }
}

static void *lend_in_vain(void *untyped)
{
    struct neighbour *waiter = untyped;
    struct cubatch_loan loan;

    waiter->status = cubatch_buffer_lend(waiter->gpu, waiter->buffers[0], &loan);
    return NULL;
}

TEST(a_client_may_leave_while_it_waits_to_borrow)
{
    struct neighbour waiter = {0};
    struct test_daemon daemon;
    pthread_t thread;

    if (strcmp(fixture_backend, "cpu") != 0)
        skip_because("only the CPU backend can imitate this fault");
    start_without_exports(&daemon, "full", NULL);
    waiter.gpu = connect_to(&daemon);
    waiter.buffers[0] = new_lendable(waiter.gpu, 1);
    assert_int_equal(pthread_create(&thread, NULL, lend_in_vain, &waiter), 0);
    while (test_daemon_number(&daemon, "memory", "failed_allocations") == 0)
        sleep_ms(1);
    cubatch_disconnect(waiter.gpu);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(waiter.status, CUBATCH_DISCONNECTED);
    cubatch_close(waiter.gpu);
    assert_status_becomes(&daemon, "buffers", "count", 0);
    assert_true(test_daemon_number(&daemon, "worker", "restarts") == 0);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

/* The second test counts descriptors, so the driver must have opened its own by then. */
FIXTURE_MAIN(cmocka_unit_test(refusals),
             cmocka_unit_test(a_borrower_sees_what_jobs_write_and_nothing_else),
             cmocka_unit_test(a_lent_buffer_stays_on_the_device_also_with_a_new_worker),
             cmocka_unit_test(a_lent_buffer_counts_against_its_users_quota),
             cmocka_unit_test(lending_is_right_while_slabs_move_and_workers_die),
             cmocka_unit_test(a_device_that_gives_no_memory_to_export),
             cmocka_unit_test(a_client_may_leave_while_it_waits_to_borrow))

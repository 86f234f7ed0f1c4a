/* The worker's loop on a pretend device, whose lanes finish when the test says so. */
#include "daemon/worker/client.h"
#include "proto/shm.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#define CLIENTS 3
#define HANDLE (1U << HANDLE_INDEX_BITS)
#define LIGHT_BYTES (4 * KIB)

static struct error error;
static struct worker worker;

static struct world {
    struct backend backend;
    struct counters counters;
    bool done[LANES_MAX];
    bool allocation_fails;
    bool launch_fails;
    struct region region; /* never touched, as nothing runs */
    struct client *clients[CLIENTS];
    uint64_t submitted[CLIENTS];
    int doorbells[CLIENTS];
} world;

static enum status fake_free_memory(struct backend *backend, uint64_t *bytes, struct error *unused)
{
    (void)backend, (void)unused;
    *bytes = 64 * GIB;
    return STATUS_OK;
}

static enum status fake_allocate(struct backend *backend, uint64_t size, uint8_t **device,
                                 struct error *cause)
{
    (void)backend;
    *device = world.allocation_fails ? NULL : malloc(size);
    return *device ? STATUS_OK : failure(cause, STATUS_NO_MEMORY, "the card is full");
}

static enum status fake_release(struct backend *backend, uint8_t *device, struct error *unused)
{
    (void)backend, (void)unused;
    free(device);
    return STATUS_OK;
}

static enum status fake_copy(struct backend *backend, unsigned lane, const struct copy *copy,
                             struct error *unused)
{
    (void)backend, (void)lane, (void)copy, (void)unused;
    return STATUS_OK;
}

static enum status fake_launch(struct backend *backend, unsigned lane, const struct launch *launch,
                               struct error *cause)
{
    (void)backend, (void)lane, (void)launch;
    return world.launch_fails ? failure(cause, STATUS_DEVICE, "the launch failed") : STATUS_OK;
}

static void fake_flush(struct backend *backend, unsigned lane)
{
    (void)backend;
    world.done[lane] = false;
}

static enum status fake_poll(struct backend *backend, unsigned lane, bool *done,
                             struct error *unused)
{
    (void)backend, (void)unused;
    *done = world.done[lane];
    return STATUS_OK;
}

static void add_client(unsigned index)
{
    struct wire_fds fds = {.count = 3};
    struct open_pipeline *stats = NULL;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    world.doorbells[index] = ends[0];
    fds.fds[2] = ends[1];
    assert_false(ring_create(RING_SLOTS, &fds.fds[0], &error) ||
                 shm_create("journal", journal_bytes(RING_SLOTS), &fds.fds[1], &error) ||
                 client_create(&worker, HANDLE + index, RING_SLOTS, &fds, &error));
    wire_fds_close(&fds);

    struct client *client = world.clients[index] =
        required(handle_find(&worker.clients, HANDLE + index));
    assert_false(client_resume(client, &error) || open_pipeline_create("stats", &stats, &error) ||
                 handle_put(&client->pipelines, HANDLE, stats, &error) ||
                 handle_put(&client->regions, HANDLE, &world.region, &error));
}

static void start(uint64_t budget)
{
    static struct backend_calls calls;
    struct backend *cpu = NULL;

    /* Pinning is the CPU backend's, which does nothing. */
    assert_int_equal(backend_open_cpu(&cpu, &error), STATUS_OK);
    calls = (struct backend_calls){NULL,         fake_free_memory, fake_allocate,
                                   fake_release, cpu->calls->pin,  cpu->calls->unpin,
                                   fake_copy,    fake_launch,      fake_flush,
                                   fake_poll};
    cpu->calls->close(cpu);
    world = (struct world){
        .backend = {.calls = &calls, .light_lanes = 2, .heavy_lanes = 3, .batch_bytes = 4 * MIB},
        .region = {.host = (uint8_t *)&world,
                   .device = (uint8_t *)&world,
                   .size = GIB,
                   .usable = true,
                   .users = 1}};
    memset(&worker, 0, sizeof worker);
    worker.backend = &world.backend;
    worker.counters = &world.counters;
    worker.epoll_fd = epoll_create1(0);
    list_init(&worker.awake);
    list_init(&worker.unpublished);
    assert_int_equal(
        scheduler_start(&worker.scheduler, &world.backend, &world.counters, budget, &error),
        STATUS_OK);
    for (unsigned i = 0; i < CLIENTS; i++)
        add_client(i);
}

static void submit(unsigned index, unsigned count, uint64_t size)
{
    struct ring *ring = &world.clients[index]->ring;

    for (uint64_t *tail = &world.submitted[index]; count; count--, (*tail)++) {
        ring->jobs[*tail % RING_SLOTS] = (struct ring_job){
            .pipeline = HANDLE, .input_spans = 1, .spans = {{HANDLE, 0, size, 0}}};
        ring_queue_put(&ring->submitted, *tail, (uint32_t)(*tail % RING_SLOTS));
    }
    ring_queue_publish(&ring->submitted, world.submitted[index]);
    client_take_all(world.clients[index]);
}

/* Finishes the lanes whose bits are set, and starts what can start. */
static void turn(uint32_t finished_lanes)
{
    bool progress = false;

    for (unsigned lane = 0; lane < LANES_MAX; lane++)
        world.done[lane] = finished_lanes >> lane & 1;
    assert_int_equal(scheduler_collect(&worker.scheduler, &progress, &error), STATUS_OK);
    scheduler_dispatch(&worker.scheduler);
    assert_true(worker.scheduler.used <= worker.scheduler.budget);
}

static uint64_t completed(unsigned index)
{
    return journal_read(&world.clients[index]->journal->completed);
}

static int stop(void **state)
{
    (void)state;
    do
        turn(~0U);
    while (scheduler_is_busy(&worker.scheduler));
    for (unsigned i = 0; i < CLIENTS; i++) {
        struct client *client = world.clients[i];

        assert_int_equal(completed(i), world.submitted[i]);
        client_stop(client);
        open_pipeline_release(required(handle_remove(&client->pipelines, HANDLE)));
        handle_remove(&client->regions, HANDLE);
        client_destroy(client);
        fd_close(&world.doorbells[i]);
    }
    scheduler_stop(&worker.scheduler);
    handle_table_clear(&worker.clients);
    fd_close(&worker.epoll_fd);
    return world.region.users != 1;
}

TEST(an_idle_lane_starts_at_once_and_batches_grow_while_all_are_busy)
{
    start(0);
    for (uint64_t lane = 1; lane <= 2; lane++) {
        submit(0, 1, LIGHT_BYTES);
        turn(0);
        assert_int_equal(counter_get(&world.counters.batches_launched), lane);
    }
    for (unsigned i = 0; i < 30; i++) {
        submit(i % CLIENTS, 1, i);
        turn(0);
    }
    assert_int_equal(counter_get(&world.counters.batches_launched), 2);
    turn(1);
    assert_int_equal(counter_get(&world.counters.batches_largest), 30);
    assert_int_equal(counter_get(&world.counters.batches_shared), 1);
    assert_int_equal(counter_get(&world.counters.batches_kernels), 3);
}

TEST(a_light_job_does_not_wait_for_heavy_ones)
{
    start(0);
    submit(0, 100, 3 * MIB);
    turn(0);
    submit(1, 1, LIGHT_BYTES);
    turn(0);
    turn(1);
    assert_int_equal(completed(1), 1);
    assert_int_equal(completed(0), 0);
}

TEST(a_deep_queue_gains_nothing)
{
    start(0);
    submit(0, 1000, MIB);
    submit(1, 20, MIB);
    while (completed(1) < 20)
        turn(~0U);
    assert_in_range(completed(0), 20, 32);
}

TEST(a_job_that_needs_the_whole_budget_is_not_starved)
{
    uint64_t seed = 1;
    int turns = 0;

    start(8 * MIB);
    for (; completed(2) == 0 && turns < 200; turns++) {
        submit(0, 2, LIGHT_BYTES);
        submit(1, 1, MIB + random_below(&seed, 1000));
        if (turns == 20)
            submit(2, 1, 8 * MIB - 1024);
        turn(1U << turns % 5);
    }
    assert_in_range(turns, 21, 60);
    assert_int_equal(counter_get(&world.counters.jobs_failed), 0);
}

TEST(any_mix_stays_inside_the_budget_and_finishes)
{
    uint64_t seed = 2;

    start(5 * MIB);
    for (unsigned i = 0; i < 5000; i++) {
        submit(i % CLIENTS, 1, random_below(&seed, 4000000) >> random_below(&seed, 12));
        turn(random_next(&seed));
    }
    assert_in_range(counter_get(&world.counters.memory_peak), 4 * MIB, 5 * MIB);
    assert_int_equal(counter_get(&world.counters.jobs_failed), 0);
}

TEST(a_failed_call_fails_its_batch_and_nothing_after)
{
    bool *const faults[] = {&world.allocation_fails, &world.launch_fails};
    const char *const causes[] = {"the card is full", "the launch failed"};

    start(0);
    for (size_t i = 0; i < 2; i++) {
        *faults[i] = true;
        submit(0, 1, MIB);
        turn(0);
        *faults[i] = false;
        turn(~0U);
        assert_int_equal(world.clients[0]->ring.results[i].status,
                         i ? STATUS_DEVICE : STATUS_NO_MEMORY);
        assert_contains(world.clients[0]->ring.messages[i], causes[i]);
    }
    submit(0, 1, MIB);
    turn(0);
    turn(~0U);
    assert_int_equal(counter_get(&world.counters.jobs_completed), 1);
}

TEST(a_job_that_outlives_three_workers_fails)
{
    start(0);
    submit(0, 1, MIB);
    for (unsigned deaths = 1; deaths <= WORKER_DEATHS_MAX; deaths++) {
        assert_int_equal(completed(0), 0);
        client_stop(world.clients[0]);
        world.clients[0]->stopped = false;
        assert_int_equal(client_resume(world.clients[0], &error), STATUS_OK);
    }
    assert_int_equal(completed(0), 1);
    assert_contains(world.clients[0]->ring.messages[0], "died 3 times");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_idle_lane_starts_at_once_and_batches_grow_while_all_are_busy,
                                  stop),
        cmocka_unit_test_teardown(a_light_job_does_not_wait_for_heavy_ones, stop),
        cmocka_unit_test_teardown(a_deep_queue_gains_nothing, stop),
        cmocka_unit_test_teardown(a_job_that_needs_the_whole_budget_is_not_starved, stop),
        cmocka_unit_test_teardown(any_mix_stays_inside_the_budget_and_finishes, stop),
        cmocka_unit_test_teardown(a_failed_call_fails_its_batch_and_nothing_after, stop),
        cmocka_unit_test_teardown(a_job_that_outlives_three_workers_fails, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

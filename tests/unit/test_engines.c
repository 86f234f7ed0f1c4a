/* The scheduling of engines. Each pretend engine's batch lasts until the test ends it. */
#include "daemon/worker/schedule/scheduler.h"
#include "proto/util/clock.h"
#include "tests/support/world.h"

#include <math.h>
#include <sched.h>

#define LANES 3U
#define BATCH_ITEMS 8U
#define LANE_BYTES (32 * MIB)
#define START_NS NS_PER_S
#define SMALL (64 * KIB)
/* A pixel is estimated at a nanosecond, so this is a long item. */
#define LARGE (48 * MIB)

enum {
    DEVICE,
    HOST
};

static struct pretence {
    struct engine engine;
    bool takes;
    enum status opening;
    enum status starting;
    enum status (*outcome)(const struct engine_item *item);
    sem_t gates[LANES];
} pretences[ENGINE_COUNT];

static struct memory *const memory = &world.scheduler.memory;

static bool takes(const struct backend *backend, const struct engine_settings *settings,
                  const struct image_header *header)
{
    (void)backend, (void)settings, (void)header;
    return pretences[DEVICE].takes;
}

static enum status open_pretence(struct pretence *pretence, struct engine **engine,
                                 struct error *error)
{
    *engine = &pretence->engine;
    return pretence->opening ? failure(error, pretence->opening, "it pretends so") : STATUS_OK;
}

static enum status open_device(struct backend *backend, const struct engine_settings *settings,
                               struct engine **engine, struct error *error)
{
    (void)backend, (void)settings;
    return open_pretence(&pretences[DEVICE], engine, error);
}

static enum status open_host(struct backend *backend, const struct engine_settings *settings,
                             struct engine **engine, struct error *error)
{
    (void)backend, (void)settings;
    return open_pretence(&pretences[HOST], engine, error);
}

static uint64_t estimate_ns(const struct engine *engine, const struct image_header *header,
                            uint64_t file_bytes)
{
    (void)engine, (void)file_bytes;
    return (uint64_t)header->width * header->height;
}

static void run(struct engine *engine, unsigned lane, struct engine_batch *batch)
{
    struct pretence *pretence = container_of(engine, struct pretence, engine);

    while (sem_wait(&pretence->gates[lane]) < 0)
        continue;
    for (struct engine_item *item = batch->items; item < batch->items + batch->count; item++) {
        const enum status status = atomic_load(&item->must_stop) ? STATUS_CANCELLED
                                   : pretence->outcome           ? pretence->outcome(item)
                                                                 : STATUS_OK;

        item->error = (struct error){status, "the engine says so"};
        item->decoder = pretence == &pretences[HOST] ? DECODER_CPU : DECODER_HARDWARE;
    }
    batch->start_error = (struct error){batch->count ? STATUS_OK : pretence->starting, "it is so"};
    batch->held_bytes = batch->start_error.status ? 0 : batch->allowed_bytes / 2;
}

static void close_engine(struct engine *engine)
{
    (void)engine;
}

static void start(struct memory_limits limits)
{
    static const struct engine_kind kinds[] = {
        {"device", takes, open_device, estimate_ns, run, close_engine},
        {"host", NULL, open_host, estimate_ns, run, close_engine}};
    static const struct engine_kind *const table[] = {&kinds[DEVICE], &kinds[HOST]};

    for (unsigned i = 0; i < ENGINE_COUNT; i++) {
        pretences[i] = (struct pretence){.engine = {LANES, i == DEVICE ? BATCH_ITEMS : 1, NS_PER_MS,
                                                    i == DEVICE ? LANE_BYTES : 0, 0},
                                         .takes = true};
        for (unsigned lane = 0; lane < LANES; lane++)
            assert_int_equal(sem_init(&pretences[i].gates[lane], 0, 0), 0);
    }
    world_start_with(
        (struct world_options){.limits = limits, .uids = {0, 1, 2, 3}, .engines = table});
}

static struct engine_lane *lane_of(unsigned engine, unsigned lane)
{
    return &world.scheduler.engines[engine].lanes[lane];
}

static uint32_t items_on(unsigned engine, unsigned lane)
{
    return lane_of(engine, lane)->busy ? lane_of(engine, lane)->batch.count : 0;
}

/* The batch takes that many times its estimate. The scheduler hears of it in the next turn. */
static void end_batch(unsigned engine, unsigned lane, double slowness)
{
    struct engine_thread *thread = &lane_of(engine, lane)->thread;

    if (!atomic_load(&thread->is_running))
        return;
    assert_int_equal(sem_post(&pretences[engine].gates[lane]), 0);
    while (atomic_load(&thread->is_running))
        sched_yield();
    thread->run_ns = (uint64_t)(slowness * (double)lane_of(engine, lane)->times.cost_ns);
}

static void end_batches(void)
{
    for (unsigned i = 0; i < ENGINE_COUNT * LANES; i++)
        end_batch(i / LANES, i % LANES, 1);
}

static bool all_have_ended(void)
{
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        if (client_ring(world.clients[i])->job_count)
            return false;
    return scheduler_is_idle(&world.scheduler);
}

static void run_to_the_end(void)
{
    for (int turns = 0; turns < 100000 && !all_have_ended(); turns++) {
        end_batches();
        world_turn(~0U);
    }
    assert_true(all_have_ended());
}

static int stop(void **state)
{
    world.taken = world.unreported = 0;
    run_to_the_end();
    assert_int_equal(memory->long_bytes, 0);
    for (unsigned i = 0; i < WORLD_CLIENTS; i++)
        assert_int_equal(client_ring(world.clients[i])->staged_bytes, 0);
    return world_stop(state) || memory->held_by[ROLE_DECODER] || memory->lent_bytes;
}

/* Two turns open an engine and start its first batches. */
static void start_batches(void)
{
    world_turn(~0U);
    world_turn(~0U);
}

static enum status status_of(unsigned client, uint32_t slot)
{
    return (enum status)world_ring(client)->results[slot].status;
}

TEST(an_idle_engine_starts_at_once_and_a_busy_one_gathers_all_clients)
{
    start((struct memory_limits){0});
    /* Each pipeline's first stage runs alone, to be timed. */
    for (unsigned client = 0; client < WORLD_CLIENTS; client++)
        world_submit(client, 1, WORK_DECODE, SMALL, 0);
    run_to_the_end();
    for (unsigned lane = 0; lane < LANES; lane++) {
        world_submit(0, 1, WORK_DECODE, SMALL, 0);
        start_batches();
        assert_int_equal(items_on(DEVICE, lane), 1);
    }
    for (unsigned client = 0; client < WORLD_CLIENTS; client++)
        world_submit(client, 2, WORK_DECODE, SMALL + client * KIB, 0);
    end_batches();
    start_batches();
    assert_int_equal(items_on(DEVICE, 0), 2 * WORLD_CLIENTS);

    /* The stages after the engine share one batch too, with one launch for each step. */
    const uint64_t launches = world_count(batches_kernels);
    run_to_the_end();
    assert_int_equal(world_count(batches_kernels) - launches, 2);
    assert_int_equal(world_count(batches_largest), 2 * WORLD_CLIENTS);
    assert_int_equal(world_count(images_decoded_hardware), LANES + 3 * WORLD_CLIENTS);
    assert_int_equal(world_count(jobs_failed) + world_count(batches_sliced), 0);
    assert_int_equal(world.allocations, 1);
}

/* The client submits jobs, and the worker leaves more in its ring. */
static bool dispatch_start_of_burst(unsigned count)
{
    world.intake.now_ns += world.turn_ns;
    world_submit(0, count, WORK_DECODE, SMALL, 0);
    client_ring(world.clients[0])->is_behind = true;
    return scheduler_dispatch(&world.scheduler, world.intake.now_ns);
}

TEST(a_short_batch_waits_one_turn_for_the_rest_of_a_burst)
{
    start((struct memory_limits){0});
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    run_to_the_end();

    /* A batch that waits counts as progress, so the worker does not sleep on the waiting jobs. */
    assert_true(dispatch_start_of_burst(2));
    assert_int_equal(items_on(DEVICE, 0), 0);
    assert_true(dispatch_start_of_burst(3));
    assert_int_equal(items_on(DEVICE, 0), 5);

    assert_true(dispatch_start_of_burst(BATCH_ITEMS + 1));
    assert_int_equal(items_on(DEVICE, 1), BATCH_ITEMS);
    assert_int_equal(items_on(DEVICE, 2), 0);
    world_turn(~0U);
    assert_int_equal(items_on(DEVICE, 2), 1);
}

static unsigned count_busy_lanes(void)
{
    return world.scheduler.classes[LANE_ENGINE + DEVICE].busy_lanes;
}

/* Afterwards the first lane has started and has a batch, and the second is starting. */
static void start_slow_lanes_under_load(void)
{
    start((struct memory_limits){0});
    pretences[DEVICE].engine.start_ns = START_NS;
    world_submit(0, 5 * BATCH_ITEMS, WORK_DECODE, SMALL, 0);
    start_batches();
    assert_int_equal(items_on(DEVICE, 0), BATCH_ITEMS);
    assert_int_equal(count_busy_lanes(), 1);

    end_batch(DEVICE, 0, 1);
    start_batches();
    assert_int_equal(items_on(DEVICE, 0), BATCH_ITEMS);
    assert_true(lane_of(DEVICE, 1)->busy);
    assert_int_equal(items_on(DEVICE, 1), 0);
    assert_int_equal(count_busy_lanes(), 2);
}

TEST(no_job_waits_for_a_spare_lane_to_start)
{
    start_slow_lanes_under_load();
    for (int turn = 0; turn < 100; turn++) {
        end_batch(DEVICE, 0, 1);
        world_turn(~0U);
    }
    assert_int_equal(world_completed(0), 5 * BATCH_ITEMS);
    assert_true(lane_of(DEVICE, 1)->busy);
    assert_int_equal(world_count(images_batches), 5);
}

TEST(lanes_start_in_turn_and_only_while_jobs_wait)
{
    start_slow_lanes_under_load();
    end_batch(DEVICE, 1, 1);
    start_batches();
    assert_int_equal(items_on(DEVICE, 1), BATCH_ITEMS);
    assert_true(lane_of(DEVICE, 2)->busy);
    assert_int_equal(items_on(DEVICE, 2), 0);
    run_to_the_end();

    /* Lanes that have given back their memory must start again, and one job needs only one. */
    world.intake.now_ns += 3600 * NS_PER_S;
    world_turn(~0U);
    run_to_the_end();
    assert_int_equal(world_count(memory_engines), 0);
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    start_batches();
    assert_int_equal(items_on(DEVICE, 0), 1);
    assert_int_equal(count_busy_lanes(), 1);
    assert_true(lane_of(DEVICE, 0)->times.limit_ns > 100 * START_NS);
}

TEST(a_lane_that_cannot_start_costs_no_job_and_is_tried_later)
{
    start_slow_lanes_under_load();
    pretences[DEVICE].starting = STATUS_NO_MEMORY;
    end_batch(DEVICE, 1, 1);
    start_batches();
    assert_int_equal(count_busy_lanes(), 1);

    pretences[DEVICE].starting = STATUS_OK;
    world.intake.now_ns += 11 * NS_PER_S;
    start_batches();
    assert_int_equal(count_busy_lanes(), 2);
    run_to_the_end();
    assert_int_equal(world_count(images_decoded_hardware), 5 * BATCH_ITEMS);
}

static enum status refuse_odd(const struct engine_item *item)
{
    return item->header.height % 2 ? STATUS_UNSUPPORTED : STATUS_OK;
}

static enum status fail_three(const struct engine_item *item)
{
    return item->header.height == 3   ? STATUS_BAD_DATA
           : item->header.height == 5 ? STATUS_UNSUPPORTED
                                      : STATUS_OK;
}

TEST(a_file_goes_to_the_next_engine_and_the_last_has_the_last_word)
{
    static const enum status expected[] = {STATUS_OK, STATUS_OK,          STATUS_BAD_DATA,
                                           STATUS_OK, STATUS_UNSUPPORTED, STATUS_OK};

    start((struct memory_limits){0});
    pretences[DEVICE].outcome = refuse_odd;
    pretences[HOST].outcome = fail_three;
    for (unsigned rows = 1; rows <= COUNT(expected); rows++)
        world_submit(0, 1, WORK_DECODE, rows * KIB, 0);
    run_to_the_end();
    for (unsigned slot = 0; slot < COUNT(expected); slot++)
        assert_int_equal(status_of(0, slot), expected[slot]);
    assert_int_equal(world_count(images_decoded_hardware), 3);
    assert_int_equal(world_count(images_decoded_cpu), 1);
}

TEST(an_engine_that_cannot_open_is_passed_over_and_tried_later)
{
    start((struct memory_limits){0});
    pretences[DEVICE].opening = pretences[HOST].opening = STATUS_NO_MEMORY;
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    run_to_the_end();
    assert_int_equal(status_of(0, 0), STATUS_NO_MEMORY);

    pretences[DEVICE].opening = pretences[HOST].opening = STATUS_OK;
    world_submit(0, 2, WORK_DECODE, SMALL, 0);
    run_to_the_end();
    assert_int_equal(world_count(images_decoded_cpu), 2);

    world.intake.now_ns += 60 * NS_PER_S;
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    run_to_the_end();
    assert_int_equal(world_count(images_decoded_hardware), 1);
}

TEST(an_engine_gives_its_memory_to_a_job_that_needs_it_and_when_it_is_idle)
{
    start((struct memory_limits){.device_bytes = 2 * LANE_BYTES});
    for (int is_idle = 0; is_idle < 2; is_idle++) {
        world.intake.now_ns += 2 * NS_PER_S;
        world_submit(0, 2 * BATCH_ITEMS, WORK_DECODE, SMALL, 0);
        start_batches();
        /* A second lane would leave no room for the items. */
        assert_int_equal(memory->lent_bytes, LANE_BYTES);
        assert_int_equal(items_on(DEVICE, 1), 0);
        run_to_the_end();
        assert_int_equal(world_count(memory_engines), LANE_BYTES / 2);

        if (is_idle)
            world.intake.now_ns = scheduler_next_due_ns(&world.scheduler);
        else
            world_submit(1, 1, WORK_WHOLE, 2 * LANE_BYTES, 0);
        world_turn(~0U);
        run_to_the_end();
        assert_int_equal(world_count(memory_engines), 0);
    }
    assert_int_equal(world_count(jobs_failed), 0);
    assert_int_equal(scheduler_next_due_ns(&world.scheduler), NEVER_NS);
}

TEST(with_too_small_a_budget_the_host_decodes)
{
    start((struct memory_limits){.device_bytes = MIB});
    world_submit(0, 20, WORK_DECODE, SMALL, 0);
    run_to_the_end();
    assert_int_equal(world_count(images_decoded_cpu), 20);
    assert_int_equal(world_count(jobs_completed), 20);
}

TEST(long_files_leave_a_lane_to_others)
{
    start((struct memory_limits){0});
    pretences[DEVICE].takes = false;
    for (unsigned client = 0; client < LANES; client++)
        world_submit(client, 2, WORK_DECODE, LARGE, 0);
    start_batches();
    assert_int_equal(world.scheduler.classes[LANE_ENGINE + HOST].busy_lanes, LANES - 1);

    world_submit(3, 1, WORK_DECODE, SMALL, 0);
    world_turn(~0U);
    end_batch(HOST, LANES - 1, 1);
    start_batches();
    assert_int_equal(world_completed(3), 1);
    assert_int_equal(world_count(jobs_completed), 1);
}

TEST(a_running_item_is_told_when_it_must_stop)
{
    start((struct memory_limits){0});
    pretences[DEVICE].takes = false;
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    world.time_limit_ms = 50;
    world_submit(1, 1, WORK_DECODE, SMALL, 0);
    world.time_limit_ms = 0;
    world_submit(2, 1, WORK_DECODE, SMALL, 0);
    start_batches();
    world_cancel(0, 0);
    for (int ms = 0; ms < 70; ms++)
        world_turn(~0U);
    for (unsigned lane = 0; lane < LANES; lane++)
        assert_int_equal(atomic_load(&lane_of(HOST, lane)->batch.items[0].must_stop),
                         lane_of(HOST, lane)->jobs[0]->ring != client_ring(world.clients[2]));
    run_to_the_end();
    assert_int_equal(status_of(0, 0), STATUS_CANCELLED);
    assert_int_equal(status_of(1, 0), STATUS_TIMEOUT);
    assert_int_equal(world_count(jobs_completed), 1);
}

TEST(an_engine_that_hangs_ends_the_worker_and_its_jobs_are_listed)
{
    const unsigned index = LANES_MAX + HOST * ENGINE_LANES_MAX;
    enum status status = STATUS_OK;
    bool progress = false;
    struct error error;

    start((struct memory_limits){0});
    pretences[DEVICE].takes = false;
    world_submit(0, 1, WORK_DECODE, SMALL, 0);
    start_batches();

    const struct inflight_table *inflight = world.scheduler.setup.inflight;
    const uint64_t due_ns = world.intake.now_ns + inflight->lanes[index].limit_ns;
    assert_int_equal(inflight->lanes[index].count, 1);
    for (; !status && world.intake.now_ns < due_ns + 3 * NS_PER_S; world.intake.now_ns += NS_PER_S)
        status = scheduler_collect(&world.scheduler, world.intake.now_ns, &progress, &error);
    assert_int_equal(status, STATUS_TIMEOUT);
    assert_contains(error.message, "ms in the host engine");
    assert_true(world.intake.now_ns > due_ns);
    assert_int_equal(inflight->overdue_lane, index);
    run_to_the_end();
    assert_int_equal(inflight->lanes[index].count, 0);
}

TEST(decoded_items_do_not_pile_up_before_a_slow_stage)
{
    start((struct memory_limits){0});
    world_submit(0, 1000, WORK_DECODE, MIB / 4, 0);
    for (int turn = 0; turn < 500; turn++) {
        end_batches();
        world_turn(1U << 31);
    }
    assert_in_range(world_count(images_decoded_hardware), 100, 400);
    /* Another user's job still fits. */
    world_submit(1, 1, WORK_DECODE, SMALL, 0);
    world_turn(0);
    assert_int_equal(items_on(DEVICE, 0), 1);
}

TEST(shares_of_an_engine_go_by_the_time_that_files_take)
{
    static const uint64_t sizes[] = {SMALL, 8 * SMALL, SMALL};
    static const double slowness[] = {1, 0.5, 10};
    double used_ns[COUNT(sizes)] = {0};

    start((struct memory_limits){0});
    pretences[DEVICE].takes = false;
    for (unsigned turn = 0; turn < 3000; turn++) {
        const struct engine_lane *lane = lane_of(HOST, turn % LANES);

        for (unsigned i = 0; i < COUNT(sizes); i++)
            world_submit(i, (unsigned)(16 - (world.submitted[i] - world_completed(i))), WORK_DECODE,
                         sizes[i], 0);
        for (unsigned i = 0; lane->busy && i < COUNT(sizes); i++) {
            if (lane->jobs[0]->ring != client_ring(world.clients[i]))
                continue;
            end_batch(HOST, turn % LANES, slowness[i]);
            used_ns[i] += (double)lane->thread.run_ns;
        }
        world_turn(~0U);
    }
    for (unsigned i = 1; i < COUNT(sizes); i++)
        assert_true(fabs(used_ns[i] / used_ns[0] - 1) < 0.1);
}

static void assert_scratch_is_apart(void)
{
    const struct arena *held[WORLD_CLIENTS * RING_SLOTS];
    unsigned count = 0;

    for (unsigned client = 0; client < WORLD_CLIENTS; client++) {
        for (uint32_t slot = 0; slot < min_u64(world.submitted[client], RING_SLOTS); slot++) {
            const struct job *job = &world.clients[client]->jobs[slot];

            if (!journal_is_taken(client_ring(world.clients[client])->journal, slot) ||
                !job_holds_memory(job) || !job->parts->scratch.block)
                continue;

            const struct holding *own = &job->parts->scratch;
            assert_true((uintptr_t)own->arena.base + own->arena.bytes <=
                        (uintptr_t)own->block->arena.base + own->block->arena.bytes);
            for (unsigned i = 0; i < count; i++)
                assert_false(container_of(held[i], struct holding, arena)->block == own->block &&
                             ranges_overlap((uintptr_t)held[i]->base, held[i]->bytes,
                                            (uintptr_t)own->arena.base, own->arena.bytes));
            held[count++] = &own->arena;
        }
    }
}

TEST(no_job_fails_while_free_memory_shifts)
{
    for (uint64_t number = 1; number <= 100; number++) {
        uint64_t seed = number;

        start((struct memory_limits){.device_bytes = number % 2 ? 0 : 160 * MIB,
                                     .user_device_bytes = number % 3 ? 0 : 100 * MIB});
        pretences[DEVICE].outcome = refuse_odd;
        pretences[DEVICE].engine.start_ns = number % 4 < 2 ? START_NS : 0;
        for (int turn = 0; turn < 400; turn++) {
            const unsigned client = random_below(&seed, WORLD_CLIENTS);
            const uint64_t size = (1 + random_below(&seed, 1U << random_below(&seed, 14))) * KIB;

            if (world.submitted[client] - world_completed(client) < 30)
                world_submit(client, 1 + random_below(&seed, 4), client ? WORK_DECODE : WORK_WHOLE,
                             client ? size : 8 * size, 0);
            if (random_below(&seed, 40) == 0) {
                world.taken = random_below(&seed, 1000) * MIB;
                world.unreported = random_below(&seed, 300) * MIB;
            }
            end_batch(random_below(&seed, ENGINE_COUNT), random_below(&seed, LANES), 1);
            world_turn(random_below(&seed, 256) | random_below(&seed, 2) << 31);
            assert_scratch_is_apart();
        }
        assert_int_equal(stop(NULL), 0);
        assert_int_equal(world_count(jobs_failed), 0);
    }
}

#define WITH_ENGINES(test) cmocka_unit_test_teardown(test, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ENGINES(an_idle_engine_starts_at_once_and_a_busy_one_gathers_all_clients),
        WITH_ENGINES(a_short_batch_waits_one_turn_for_the_rest_of_a_burst),
        WITH_ENGINES(no_job_waits_for_a_spare_lane_to_start),
        WITH_ENGINES(lanes_start_in_turn_and_only_while_jobs_wait),
        WITH_ENGINES(a_lane_that_cannot_start_costs_no_job_and_is_tried_later),
        WITH_ENGINES(a_file_goes_to_the_next_engine_and_the_last_has_the_last_word),
        WITH_ENGINES(an_engine_that_cannot_open_is_passed_over_and_tried_later),
        WITH_ENGINES(an_engine_gives_its_memory_to_a_job_that_needs_it_and_when_it_is_idle),
        WITH_ENGINES(with_too_small_a_budget_the_host_decodes),
        WITH_ENGINES(long_files_leave_a_lane_to_others),
        WITH_ENGINES(a_running_item_is_told_when_it_must_stop),
        WITH_ENGINES(an_engine_that_hangs_ends_the_worker_and_its_jobs_are_listed),
        WITH_ENGINES(decoded_items_do_not_pile_up_before_a_slow_stage),
        WITH_ENGINES(shares_of_an_engine_go_by_the_time_that_files_take),
        cmocka_unit_test(no_job_fails_while_free_memory_shifts)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* The scheduling of models, on a pretend device. */
#include "daemon/worker/schedule/model_queue.h"
#include "tests/support/fake_models.h"

#include <math.h>

#define ITEM (64 * KIB)

#define model_count(index, name) counter_get(&fake_models[index].model->info->counters.name)

static void submit(unsigned client, unsigned count, unsigned model, uint64_t size)
{
    world_submit(client, count, (enum work)(WORK_OWN + model), size, 0);
}

/* Each model is then loaded, as far as there is room, and has had a first batch. */
static void warm_up(unsigned model_count)
{
    for (unsigned model = 0; model < model_count; model++) {
        assert_int_equal(fake_models_load(model), STATUS_OK);
        submit(0, 1, model, ITEM);
        fake_models_run_to_the_end();
    }
}

static struct model_lane *lane_running(unsigned model)
{
    for (struct model_lane *lane = world.scheduler.model_lanes;
         lane < world.scheduler.model_lanes + MODEL_LANES; lane++)
        if (lane->model == fake_models[model].model && lane->task.action == MODEL_RUN)
            return lane;
    return NULL;
}

/* The backend's batches end, and the models' do not. */
static void let_jobs_reach_their_models(void)
{
    for (int turn = 0; turn < 20; turn++)
        world_turn(~0U);
}

static enum status status_of(unsigned client, uint32_t slot)
{
    return (enum status)world_ring(client)->results[slot].status;
}

TEST(an_idle_model_starts_at_once_and_a_busy_one_gathers_equal_shapes)
{
    fake_models_start((struct memory_limits){0});
    warm_up(2);
    submit(0, 1, 0, ITEM);
    let_jobs_reach_their_models();
    assert_int_equal(((struct model_lane *)required(lane_running(0)))->task.batch.count, 1);

    for (unsigned client = 0; client < WORLD_CLIENTS; client++)
        for (unsigned i = 0; i < 6; i++)
            submit(client, 1, i == 5, i % 2 ? ITEM : ITEM / 2);
    let_jobs_reach_their_models();
    /* A job for the other model has passed those that wait. */
    assert_non_null(lane_running(1));
    fake_models_run_to_the_end();
    assert_int_equal(model_count(0, batches), 4);
    assert_int_equal(model_count(0, largest_batch), 3 * WORLD_CLIENTS);
    assert_int_equal(model_count(0, loads), 1);
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(a_stack_goes_in_groups_and_a_slow_model_in_smaller_batches)
{
    fake_models_start((struct memory_limits){0});
    fake_models[1].item_ns = 2 * NS_PER_MS;
    warm_up(2);
    world.stack[0] = 200;
    submit(0, 1, 0, KIB);
    submit(0, 1, 1, ITEM);
    fake_models_run_to_the_end();
    for (unsigned model = 0; model < 2; model++)
        assert_int_equal(model_count(model, items), 201);
    assert_int_equal(model_count(0, batches), 1 + 4);
    assert_in_range(model_count(1, largest_batch), 5, 9);
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(a_bad_item_fails_alone_and_its_pipeline_then_runs_alone)
{
    fake_models_start((struct memory_limits){0});
    warm_up(1);
    submit(0, 1, 0, ITEM);
    let_jobs_reach_their_models();
    submit(1, 1, 0, ITEM);
    submit(2, 31, 0, ITEM);
    let_jobs_reach_their_models();

    struct job *bad = &world.clients[1]->jobs[0];
    fake_models[0].poison = slice_held_value(bad, VALUE_INPUT, 0);
    fake_models_run_to_the_end();
    assert_int_equal(status_of(1, 0), STATUS_BAD_MODEL);
    assert_string_equal(world_ring(1)->messages[0], "model m: an index is out of range");
    assert_int_equal(world_count(jobs_failed), 1);
    /* Halving finds it without running the others one by one. */
    assert_in_range(model_count(0, batches), 3, 10);

    const uint64_t singles = model_count(0, sizes[0]);
    fake_models[0].poison = NULL;
    submit(1, 9, 0, ITEM);
    fake_models_run_to_the_end();
    assert_int_equal(model_count(0, sizes[0]), singles + 1);
}

TEST(the_batch_follows_the_budget_and_halves_if_the_card_has_less)
{
    fake_models_start((struct memory_limits){.device_bytes = 100 * MIB});
    fake_models[0].growth = 64;
    warm_up(1);
    submit(0, 200, 0, ITEM);
    fake_models_run_to_the_end();
    assert_in_range(model_count(0, largest_batch), 8, 20);
    assert_int_equal(model_count(0, halvings), 0);
    assert_int_equal(fake_models_stop(NULL), 0);

    fake_models_start((struct memory_limits){0});
    fake_models[0].growth = 64;
    warm_up(1);
    world.unreported = WORLD_TOTAL_BYTES - world.allocated - 50 * MIB;
    submit(0, 200, 0, ITEM);
    fake_models_run_to_the_end();
    assert_in_range(model_count(0, halvings), 1, 6);
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(models_that_do_not_fit_together_take_turns)
{
    fake_models_start((struct memory_limits){.device_bytes = 100 * MIB});
    for (unsigned model = 0; model < FAKE_MODELS; model++)
        fake_models[model].weight_bytes = 80 * MIB;
    warm_up(FAKE_MODELS);
    for (int round = 0; round < 10; round++) {
        uint64_t before[FAKE_MODELS];

        for (unsigned i = 0; i < FAKE_MODELS; i++)
            before[i] = world_completed(i);
        for (int turn = 0; turn < 200; turn++) {
            for (unsigned i = 0; i < FAKE_MODELS; i++)
                submit(i, (unsigned)(40 - (world.submitted[i] - world_completed(i))), i, MIB / 2);
            fake_models_turn();
        }
        for (unsigned i = 0; i < FAKE_MODELS; i++)
            assert_true(world_completed(i) > before[i]);
    }
    for (unsigned i = 0; i < FAKE_MODELS; i++)
        assert_true(model_count(i, batches) > 3 * model_count(i, loads));
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(the_least_recently_used_model_makes_room_for_a_job_and_comes_back)
{
    fake_models_start((struct memory_limits){.device_bytes = 100 * MIB});
    warm_up(FAKE_MODELS);
    world.intake.now_ns += 2 * NS_PER_S;
    submit(0, 1, 0, ITEM);
    fake_models_run_to_the_end();
    world_submit(1, 1, WORK_WHOLE, 50 * MIB, 0);
    fake_models_run_to_the_end();
    for (unsigned model = 0; model < FAKE_MODELS; model++)
        assert_int_equal(model_count(model, is_loaded), model != 1);
    assert_int_equal(model_count(1, bytes), 0);

    /* A busy model gives way too. */
    world_submit(1, 1, WORK_WHOLE, 90 * MIB, 0);
    for (int turn = 0; turn < 1000 && world_completed(1) < 2; turn++) {
        submit(0, world.submitted[0] == world_completed(0), 1, ITEM);
        fake_models_turn();
    }
    assert_int_equal(world_completed(1), 2);
    fake_models_run_to_the_end();
    assert_int_equal(world_count(jobs_failed), 0);
}

TEST(a_model_that_can_never_fit_or_load_fails_with_the_cause)
{
    fake_models_start((struct memory_limits){.device_bytes = 100 * MIB});
    fake_models[0].weight_bytes = 101 * MIB;
    assert_int_equal(fake_models_load(0), STATUS_NO_MEMORY);
    fake_models[0].weight_bytes = 99 * MIB;
    assert_int_equal(fake_models_load(0), STATUS_OK);

    fake_models[1].load_fails = STATUS_BAD_MODEL;
    assert_int_equal(fake_models_load(1), STATUS_BAD_MODEL);
    fake_models[2].model->info->unfinished_attempts = 8;
    assert_int_equal(fake_models_load(2), STATUS_FAULT);

    /* One item that needs too much harms no other. */
    fake_models[2].growth = 100;
    assert_int_equal(fake_models_load(2), STATUS_OK);
    submit(0, 1, 2, MIB);
    submit(1, 20, 2, ITEM);
    fake_models_run_to_the_end();
    assert_contains(world_ring(0)->messages[0], "the model needs more than");
    assert_int_equal(world_count(jobs_failed), 1);
}

TEST(a_job_waits_in_its_ring_for_one_trial_of_each_shape)
{
    fake_models_start((struct memory_limits){0});
    fake_models[0].hides_its_output = true;
    assert_int_equal(fake_models_load(0), STATUS_OK);
    for (unsigned client = 0; client < 2; client++)
        for (unsigned i = 0; i < 6; i++)
            submit(client, 1, 0, 100 + i % 3);
    world_submit(2, 1, WORK_STATS, 100, 0);
    let_jobs_reach_their_models();
    assert_int_equal(world_count(jobs_completed), 1);
    fake_models_run_to_the_end();
    assert_int_equal(fake_models[0].trials, 3);

    fake_models[0].trial_fails = STATUS_BAD_MODEL;
    submit(0, 1, 0, 7);
    submit(0, 1, 0, 100);
    fake_models_run_to_the_end();
    assert_contains(world_ring(0)->messages[6], "a trial run on zeros failed: it divides by zero");
    assert_int_equal(world_count(jobs_failed), 1);
}

TEST(a_batch_is_interrupted_when_nobody_wants_it_or_it_takes_too_long)
{
    fake_models_start((struct memory_limits){0});
    warm_up(1);
    submit(1, 1, 0, ITEM);
    let_jobs_reach_their_models();
    assert_false(atomic_load(&fake_models[0].is_interrupted));
    world_cancel(1, 0);
    let_jobs_reach_their_models();
    assert_true(atomic_load(&fake_models[0].is_interrupted));
    fake_models_run_to_the_end();
    assert_int_equal(status_of(1, 0), STATUS_CANCELLED);

    submit(1, 1, 0, ITEM);
    let_jobs_reach_their_models();
    world.intake.now_ns += 10 * NS_PER_S;
    world_turn(~0U);
    fake_models_run_to_the_end();
    assert_int_equal(status_of(1, 1), STATUS_TIMEOUT);
    assert_contains(world_ring(1)->messages[1], "time limit of 10000 ms");
}

TEST(clients_of_one_model_get_equal_time)
{
    static const unsigned depths[] = {100, 400, 1000};
    uint64_t before[COUNT(depths)] = {0};

    fake_models_start((struct memory_limits){0});
    warm_up(1);
    for (int turn = 0; turn < 400; turn++) {
        for (unsigned i = 0; i < COUNT(depths); i++) {
            submit(i, (unsigned)(depths[i] - (world.submitted[i] - world_completed(i))), 0, KIB);
            before[i] = turn <= 100 ? world_completed(i) : before[i];
        }
        fake_models_turn();
    }
    for (unsigned i = 1; i < COUNT(depths); i++)
        assert_true(fabs((double)(world_completed(i) - before[i]) /
                             (double)(world_completed(0) - before[0]) -
                         1) < 0.1);
}

TEST(no_job_fails_while_free_memory_shifts)
{
    for (uint64_t number = 1; number <= 200; number++) {
        uint64_t seed = number;

        fake_models_start((struct memory_limits){.device_bytes = number % 2 ? 0 : 160 * MIB,
                                                 .user_device_bytes = number % 3 ? 0 : 100 * MIB});
        for (unsigned model = 0; model < FAKE_MODELS; model++) {
            fake_models[model].weight_bytes = (1 + random_below(&seed, 100)) * MIB;
            fake_models[model].growth = 1 + random_below(&seed, 20);
            fake_models[model].hides_its_output = model == 2;
        }
        warm_up(FAKE_MODELS);

        const uint64_t buffer = world_add_buffer(0, 60 * MIB);
        for (int turn = 0; turn < 500; turn++) {
            const unsigned client = random_below(&seed, WORLD_CLIENTS);
            const uint64_t size = KIB << random_below(&seed, 12);
            const bool has_room = world.submitted[client] - world_completed(client) < 30;

            world.stack[3] = random_below(&seed, 2) * random_below(&seed, 100);
            if (has_room && client == 0)
                world_submit(0, 1, WORK_WHOLE, 16 * size, turn % 2 ? buffer : 0);
            else if (has_room)
                submit(client, 1 + random_below(&seed, 4), random_below(&seed, FAKE_MODELS), size);
            if (random_below(&seed, 40) == 0) {
                world.taken = random_below(&seed, 1000) * MIB;
                world.unreported = random_below(&seed, 300) * MIB;
            }
            fake_models_end_call(random_below(&seed, MODEL_LANES));
            world_turn(random_below(&seed, 256) | random_below(&seed, 2) << 31);
        }
        assert_int_equal(fake_models_stop(NULL), 0);
        assert_int_equal(world_count(jobs_failed), 0);
    }
}

#define WITH_MODELS(test) cmocka_unit_test_teardown(test, fake_models_stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MODELS(an_idle_model_starts_at_once_and_a_busy_one_gathers_equal_shapes),
        WITH_MODELS(a_stack_goes_in_groups_and_a_slow_model_in_smaller_batches),
        WITH_MODELS(a_bad_item_fails_alone_and_its_pipeline_then_runs_alone),
        WITH_MODELS(the_batch_follows_the_budget_and_halves_if_the_card_has_less),
        WITH_MODELS(models_that_do_not_fit_together_take_turns),
        WITH_MODELS(the_least_recently_used_model_makes_room_for_a_job_and_comes_back),
        WITH_MODELS(a_model_that_can_never_fit_or_load_fails_with_the_cause),
        WITH_MODELS(a_job_waits_in_its_ring_for_one_trial_of_each_shape),
        WITH_MODELS(a_batch_is_interrupted_when_nobody_wants_it_or_it_takes_too_long),
        WITH_MODELS(clients_of_one_model_get_equal_time),
        cmocka_unit_test(no_job_fails_while_free_memory_shifts)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

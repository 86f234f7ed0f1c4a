/* Jobs that carry many items. Each result must equal that of its item, run alone. */
#include "tests/support/trial.h"

#include <signal.h>
#include <unistd.h>

TEST(stacks_equal_their_separate_items)
{
    struct client client = client_join(&fixture_daemon);
    const struct shape frame = shape_make(FORMAT_I420, 321, 243, 3);
    uint64_t seed = 2;

    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 4096), 64, "stats"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 0), 3, "stats", "summary"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 333), 1, "histogram"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 300 * KIB + 1), 3, "stats"), &seed);
    check_every_way(&client, TRIAL(frame, 5, "convert=rgb,resize=64x48,tensor"), &seed);
    check_every_way(&client, TRIAL(frame, 4, "convert=gray,diff,threshold=9,bbox", "stats"), &seed);
    check_every_way(&client, TRIAL(shape_make(FORMAT_NV12, 19, 19, 3), 40, "convert=bgr"), &seed);
    client_leave(&client);
}

/* The last stack goes in several batches. */
TEST(each_item_draws_its_own)
{
    struct client client = client_join(&fixture_daemon);
    struct trial trials[] = {
        TRIAL(shape_make(FORMAT_RGB, 90, 70, 3), 5,
              "convert=rgb,random_crop=24x24,random_flip,tensor=f16", "stats"),
        TRIAL(shape_make(FORMAT_NV12, 50, 41, 3), 3,
              "convert=bgr,jitter:contrast=0.9:hue=0.3,random_crop=9x7:cubic"),
        TRIAL(shape_make(FORMAT_I420, 50, 41, 3), 2, "convert=gray,random_crop=9x7:nearest"),
        TRIAL(shape_make(FORMAT_GRAY, 3, 2, 1), 4200, "random_flip")};
    uint64_t seed = 12;

    for (size_t i = 0; i < COUNT(trials); i++) {
        trials[i].seed = UINT64_MAX - i;
        if (trials[i].stack < 100)
            check_every_way(&client, trials[i], &seed);
        else
            check_trial(&client, &trials[i], ROUTE_SUBMIT, &seed);
    }
    client_leave(&client);
}

/* A batch has at most 4,096 items, and moves at most 8 MiB. */
TEST(a_stack_may_be_larger_than_a_batch)
{
    struct client client = client_join(&fixture_daemon);
    const struct trial trials[] = {
        TRIAL(shape_make(FORMAT_GRAY, 3, 2, 1), 9000, "flip=h"),
        TRIAL(shape_make_run(FORMAT_BYTES, 7), 4500, "stats"),
        TRIAL(shape_make(FORMAT_GRAY, 640, 480, 1), 30, "flip=v", "histogram")};
    uint64_t seed = 3;

    for (size_t i = 0; i < COUNT(trials); i++)
        check_trial(&client, &trials[i], ROUTE_SUBMIT, &seed);
    client_leave(&client);
}

TEST(a_stack_may_be_larger_than_the_device)
{
    stage_start("--device-memory 2M");

    struct client client = client_join(&stage);
    struct trial trials[] = {
        TRIAL(shape_make(FORMAT_I420, 400, 300, 3), 20, "convert=rgb,flip=h", "convert=gray,stats"),
        TRIAL(shape_make(FORMAT_GRAY, 400, 300, 1), 30, "blur=3,threshold=99"),
        /* Even one of these items does not fit, so each goes in pieces. */
        TRIAL(shape_make_run(FORMAT_BYTES, 5 * MIB + 3), 3, "stats", "histogram", "summary")};
    uint64_t seed = 4;

    for (size_t i = 0; i < COUNT(trials); i++) {
        check_trial(&client, &trials[i], ROUTE_SUBMIT, &seed);
        trials[i].is_padded = true;
        check_trial(&client, &trials[i], ROUTE_ORDINARY, &seed);
    }
    assert_true(test_daemon_number(&stage, "jobs", "streamed") > 0);
    assert_in_range(test_daemon_number(&stage, "memory", "peak"), 1, 2 * MIB);
    client_leave(&client);
}

TEST(each_item_may_have_its_own_parameters)
{
    static char values[PARAMETER_SETS_MAX][VALUE_BYTES];
    struct client client = client_join(&fixture_daemon);
    uint64_t seed = 5;
    struct trial trials[] = {
        TRIAL(shape_make(FORMAT_RGB, 50, 50, 3), 0, "crop={p},tensor"),
        TRIAL(shape_make(FORMAT_RGB, 200, 200, 3), 9, "crop={p},resize=24x24,tensor",
              "crop={p},stats"),
        TRIAL(shape_make(FORMAT_NV12, 50, 50, 3), 7, "convert=gray,crop={p},resize=9x9,diff"),
        TRIAL(shape_make(FORMAT_GRAY, 50, 50, 1), PARAMETER_SETS_MAX, "crop={p},resize=4x4")};

    random_boxes(&seed, values, COUNT(values), 50);
    for (size_t i = 0; i < COUNT(trials); i++) {
        trials[i].values = values;
        if (trials[i].stack < PARAMETER_SETS_MAX)
            check_every_way(&client, trials[i], &seed);
    }
    check_trial(&client, &trials[3], ROUTE_SUBMIT, &seed);
    check_trial(&client, &trials[3], ROUTE_ORDINARY, &seed);
    client_leave(&client);
}

TEST(a_stack_has_a_second_input_for_each_item)
{
    enum {
        ITEMS = 5,
        LENGTH = 70001
    };
    static float ordinary[3][ITEMS][LENGTH];
    cubatch *gpu = connect_to(&fixture_daemon);
    float(*memories[])[ITEMS][LENGTH] = {ordinary, (void *)new_region(gpu, sizeof ordinary)};

    for (size_t way = 0; way < COUNT(memories); way++) {
        float(*floats)[ITEMS][LENGTH] = memories[way];
        struct cubatch_sum sums[ITEMS];
        const struct cubatch_output outputs[] = {{.data = floats[2], .size = sizeof floats[2]},
                                                 {.data = sums, .size = sizeof sums}};
        const struct cubatch_parameter factor = {"factor", "3"};
        const struct cubatch_extension extension = {.parameters = &factor,
                                                    .parameter_count = 1,
                                                    .stack = ITEMS,
                                                    .outputs = outputs,
                                                    .output_count = 2};
        const struct cubatch_job job = {.format = CUBATCH_F32,
                                        .input = {{.data = floats[0], .size = sizeof floats[0]}},
                                        .second = {.data = floats[1], .size = sizeof floats[1]},
                                        .extension = &extension};

        for (int i = 0; i < ITEMS * LENGTH; i++) {
            floats[0][i / LENGTH][i % LENGTH] = (float)(i % 1009);
            floats[1][i / LENGTH][i % LENGTH] = (float)(i % 13 - 6);
        }
        assert_ok(cubatch_run(gpu, "mul[m];[m]scale={factor}[scaled];[m]sum[dot]", &job, NULL));
        for (int item = 0; item < ITEMS; item++) {
            double dot = 0;

            for (int i = 0; i < LENGTH; i++) {
                dot += floats[0][item][i] * floats[1][item][i];
                assert_true(floats[2][item][i] == 3 * floats[0][item][i] * floats[1][item][i]);
            }
            assert_true(sums[item].count == LENGTH && sums[item].sum == dot);
        }
    }
    cubatch_close(gpu);
}

TEST(state_goes_on_from_one_stack_to_the_next)
{
    const uint8_t frames[] = {10, 13, 20, 50, 45, 200};
    const uint8_t expected[] = {0, 3, 7, 30, 0, 155};
    const uint32_t stacks[] = {3, 0, 2};
    cubatch *gpu = connect_to(&fixture_daemon);
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    uint8_t made[COUNT(frames)] = {0};

    for (size_t i = 0, at = 0; i < COUNT(stacks); at += max_u64(stacks[i++], 1)) {
        struct cubatch_job job = image_job(&dot, frames + at, made + at, max_u64(stacks[i], 1));

        job.input[0].size = job.output.size;
        job.flags = i == 2 ? CUBATCH_FIRST_FRAME : 0;
        job.extension = &(struct cubatch_extension){.stack = stacks[i]};
        assert_ok(cubatch_run(gpu, "diff", &job, NULL));
    }
    assert_memory_equal(made, expected, sizeof expected);
    cubatch_close(gpu);
}

static unsigned kills;

/* Each kill comes a little later in its job than the one before. */
static void kill_worker(void)
{
    const pid_t worker = worker_of(&stage);

    assert_int_equal(usleep(kills++ * (strcmp(fixture_backend, "cpu") == 0 ? 1000 : 200)), 0);
    assert_int_equal(kill(worker, SIGKILL), 0);
}

TEST(stacks_and_branches_outlive_the_worker)
{
    static char values[40][VALUE_BYTES];
    const struct shape frame = shape_make(FORMAT_I420, 400, 300, 3);
    const int rounds = strcmp(fixture_backend, "cpu") == 0 ? 12 : 6;
    uint64_t seed = 8;
    struct trial trials[] = {
        TRIAL(frame, 40, "convert=gray,blur=5,diff", "convert=gray,background=0.2,stats",
              "summary"),
        TRIAL(frame, 40, "convert=rgb,crop={p},resize=99x99,tensor", "histogram"),
        TRIAL(shape_make_run(FORMAT_BYTES, 5 * MIB), 4, "stats", "histogram")};

    stage_start("--device-memory 8M");
    struct client client = client_join(&stage);

    client.interfere = kill_worker;
    random_boxes(&seed, values, COUNT(values), 300);
    trials[1].values = values;
    for (int round = 0; round < rounds; round++) {
        check_trial(&client, &trials[round % 3], ROUTE_SUBMIT, &seed);
        assert_status_becomes(&stage, "worker", "restarts", round + 1);
        assert_status_becomes(&stage, NULL, "ready", 1);
    }
    client_leave(&client);
}

FIXTURE_MAIN(cmocka_unit_test(stacks_equal_their_separate_items),
             cmocka_unit_test(each_item_draws_its_own),
             cmocka_unit_test(a_stack_may_be_larger_than_a_batch),
             ON_STAGE(a_stack_may_be_larger_than_the_device),
             cmocka_unit_test(each_item_may_have_its_own_parameters),
             cmocka_unit_test(a_stack_has_a_second_input_for_each_item),
             cmocka_unit_test(state_goes_on_from_one_stack_to_the_next),
             ON_STAGE(stacks_and_branches_outlive_the_worker))

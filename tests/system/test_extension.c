/* A job's extension: its layouts, its parameters in batches, its blocks of memory, and its ABI. */
#include "tests/support/trial.h"

#include <pthread.h>
#include <signal.h>

TEST(layouts_lead_back_to_the_source)
{
    static const double expected[][6] = {
        {2, 0, 10, 0, 2, 20}, {-2, 0, 50, 0, 2, 20}, {1, 0, 5, 0, 1, -5}, {-1, 0, 25, 0, 1, -5}};
    const struct cubatch_parameter parameters[] = {{"box", "40x40+10+20"}, {"box", "5/0/20/10"}};
    const struct shape in = shape_make(FORMAT_GRAY, 64, 64, 1);
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 64 * KIB);
    const struct cubatch_output outputs[] = {{.data = memory + 16 * KIB, .size = 8 * KIB},
                                             {.data = memory + 32 * KIB, .size = 8 * KIB}};
    struct cubatch_layout layouts[6];
    struct cubatch_extension extension = {.parameters = parameters,
                                          .parameter_count = 1,
                                          .parameter_sets = 2,
                                          .stack = 2,
                                          .outputs = outputs,
                                          .output_count = 2,
                                          .layouts = layouts};
    struct cubatch_job job = image_job(&in, memory, NULL, 0);

    job.input[0].size *= 2;
    job.extension = &extension;
    job.pipeline = open_pipeline(
        gpu, "crop={box},letterbox=20x20[cut];[cut]tensor=f16[input];[cut]flip=h[mirror]");
    for (unsigned way = 0; way < 4; way++) {
        const size_t written = way / 2 ? 4 : 2;

        memset(layouts, POISON, sizeof layouts);
        extension.layout_count = way / 2 ? 6 : 3;
        assert_ok(way % 2 ? cubatch_submit(gpu, &job, 1, NULL, 0) || reap_one(gpu).status
                          : cubatch_run(gpu, NULL, &job, NULL));
        for (size_t i = 0; i < written * 6; i++)
            assert_true(layouts[i / 6].to_source[i % 6] == expected[i / 6][i % 6]);
        assert_int_equal(layouts[0].type, CUBATCH_TYPE_F16);
        assert_memory_equal(layouts[0].dimensions, ((uint64_t[]){1, 20, 20, 0}), 32);
        assert_int_equal(reference_stats((uint8_t *)&layouts[written], sizeof *layouts).runs, 1);
    }
    cubatch_close(gpu);
}

TEST(details_and_capacity_know_the_extension)
{
    const struct shape in = shape_make(FORMAT_GRAY, 1000, 1000, 1);
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_job job = image_job(&in, NULL, NULL, 0);
    struct cubatch_capacity given;
    struct cubatch_capacity fixed;

    assert_string_equal(
        cubatch_pipeline_details(open_pipeline(gpu, "resize={size}[small];sum[total]")),
        "{\"record\":true,\"output\":true,\"stateful\":false,\"inputs\":1,\"results\":["
        "{\"name\":\"small\",\"step\":\"resize\"},{\"name\":\"total\",\"step\":\"sum\",\"size\":16,"
        "\"fields\":[{\"name\":\"count\",\"type\":\"u64\",\"offset\":0},"
        "{\"name\":\"sum\",\"type\":\"f64\",\"offset\":8}]}],"
        "\"params\":[{\"name\":\"size\",\"shapes_results\":true}],"
        "\"first_steps\":[\"resize\",\"sum\"],\"kernels\":[],\"models\":[]}");
    assert_null(cubatch_pipeline_details(NULL));
    assert_ok(cubatch_measure(gpu, "resize=3000x3000", &job, &fixed));
    assert_fails(cubatch_measure(gpu, "resize={size}", &job, &given), CUBATCH_BAD_ARGUMENT,
                 "{size}");
    job.extension =
        &(struct cubatch_extension){.parameters = &(struct cubatch_parameter){"size", "3000"},
                                    .parameter_count = 1,
                                    .stack = 5};
    assert_ok(cubatch_measure(gpu, "resize={size}", &job, &given));
    assert_true(given.item_bytes == fixed.item_bytes && given.item_bytes >= 9000000);
    cubatch_close(gpu);
}

/* The worker is stopped while the jobs are submitted, so it finds them all at once. */
TEST(jobs_with_different_parameters_share_batches)
{
    enum {
        JOBS = 200
    };
    static char boxes[JOBS][VALUE_BYTES];
    const struct shape in = shape_make(FORMAT_GRAY, 40, 40, 1);
    struct client client = client_join(&fixture_daemon);
    cubatch_pipeline *pipeline = open_pipeline(client.gpu, "crop={p},resize=8x8");
    const pid_t worker = worker_of(&fixture_daemon);
    double batches = 0;
    uint64_t seed = 7;

    random_boxes(&seed, boxes, JOBS, in.width);
    random_fill(&seed, client.region, in.size);
    /* The first job goes alone, because the region for blocks cannot be made without the worker. */
    for (uint64_t i = 0; i < JOBS; i++) {
        struct cubatch_job job =
            image_job(&in, client.region, client.region + in.size + 64 * i, 64);

        job.pipeline = pipeline;
        job.extension = &(struct cubatch_extension){
            .parameters = &(struct cubatch_parameter){"p", boxes[i]}, .parameter_count = 1};
        assert_ok(cubatch_submit(client.gpu, &job, 1, NULL, 0));
        if (i == 0) {
            assert_ok(reap_one(client.gpu).status);
            batches = test_daemon_number(&fixture_daemon, "batches", "launched");
            assert_int_equal(kill(worker, SIGSTOP), 0);
        }
    }
    assert_int_equal(kill(worker, SIGCONT), 0);
    for (uint64_t i = 1; i < JOBS; i++)
        assert_ok(reap_one(client.gpu).status);
    assert_in_range(test_daemon_number(&fixture_daemon, "batches", "launched") - batches, 1,
                    JOBS / 10);
    for (uint64_t i = 0; i < JOBS; i++) {
        struct reference_memory memory = {0};
        struct shape shape = in;
        uint8_t *made =
            run_chain(client.gpu, "crop={p},resize=8x8", boxes[i], client.region, &shape, &memory);

        assert_memory_equal(client.region + in.size + 64 * i, made, 64);
        reference_forget(&memory);
        free(made);
    }
    client_leave(&client);
}

#define PATIENCE_MS 60000
#define THREAD_JOBS 3000U
#define THREAD_DEPTH 200U

struct stacker {
    pthread_t thread;
    cubatch *gpu;
    struct cubatch_job job;
    bool failed;
};

/* Submits stacks whose blocks have many sizes, and reaps as many results of any thread's. */
static void *submit_stacks(void *argument)
{
    static const char long_value[] = "                                                         9";
    struct stacker *stacker = argument;
    struct cubatch_parameter parameters[64];
    struct cubatch_job job = stacker->job;

    for (size_t i = 0; i < COUNT(parameters); i++)
        parameters[i] = (struct cubatch_parameter){"level", long_value};
    for (uint32_t i = 0; i < THREAD_JOBS + THREAD_DEPTH && !stacker->failed; i++) {
        const uint32_t items = 1 + i % 64;
        struct cubatch_result result = {0};
        size_t count = 0;

        job.input[0].size = job.tag = items;
        job.extension = &(struct cubatch_extension){.parameters = parameters,
                                                    .parameter_count = 1,
                                                    .parameter_sets = items,
                                                    .stack = items};
        stacker->failed = i < THREAD_JOBS && cubatch_submit(stacker->gpu, &job, 1, NULL, -1);
        if (i >= THREAD_DEPTH)
            stacker->failed |= cubatch_reap(stacker->gpu, &result, 1, &count, PATIENCE_MS) ||
                               result.status || result.record.stats.sum != 255;
    }
    return NULL;
}

TEST(blocks_cost_nothing_until_they_are_needed_and_are_reused)
{
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    struct stacker stackers[3];

    stage_start(NULL);
    cubatch *gpu = connect_to(&stage);
    uint8_t *memory = memset(new_region(gpu, 64 * KIB), 10, 64);
    struct cubatch_job job = image_job(&dot, memory, NULL, 0);

    job.pipeline = open_pipeline(gpu, "stats");
    job.extension = &(struct cubatch_extension){0};
    assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0) || reap_one(gpu).status ||
              cubatch_run(gpu, NULL, &job, NULL));
    assert_int_equal(test_daemon_number(&stage, "regions", "count"), 1);
    job.pipeline = open_pipeline(gpu, "threshold={level},stats");
    for (size_t i = 0; i < COUNT(stackers); i++) {
        job.output = (struct cubatch_output){.data = memory + (i + 1) * 4 * KIB, .size = 4 * KIB};
        stackers[i] = (struct stacker){.gpu = gpu, .job = job};
        assert_int_equal(pthread_create(&stackers[i].thread, NULL, submit_stacks, &stackers[i]), 0);
    }
    for (size_t i = 0; i < COUNT(stackers); i++)
        assert_true(pthread_join(stackers[i].thread, NULL) == 0 && !stackers[i].failed);
    /* Without reuse, the blocks would fill more than 25 regions. */
    assert_in_range(test_daemon_number(&stage, "regions", "count"), 2, 13);
    cubatch_close(gpu);
}

/* Programs are compiled against these. */
TEST(the_extensions_structs_keep_their_layout)
{
    assert_int_equal(offsetof(struct cubatch_job, extension), 256);
    assert_int_equal(sizeof(struct cubatch_extension), 160);
    assert_int_equal(offsetof(struct cubatch_extension, dimensions), 32);
    assert_int_equal(offsetof(struct cubatch_extension, layouts), 56);
    assert_int_equal(sizeof(struct cubatch_layout), 192);
    assert_int_equal(sizeof(struct cubatch_number), 24);
}

FIXTURE_MAIN(cmocka_unit_test(layouts_lead_back_to_the_source),
             cmocka_unit_test(details_and_capacity_know_the_extension),
             cmocka_unit_test(jobs_with_different_parameters_share_batches),
             ON_STAGE(blocks_cost_nothing_until_they_are_needed_and_are_reused),
             cmocka_unit_test(the_extensions_structs_keep_their_layout))

/* Models through the library's calls. tests/models/make_models.py says what each one computes. */
#include "tests/support/fixture.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define STACK 9U

/* An item of the model `several`. */
struct item {
    uint8_t keep[3];
    float x[3];
    int64_t ids[3];
};

static const struct cubatch_named_array item_arrays[] = {
    {"ids", CUBATCH_TYPE_I64, 1, {3}, .offset = offsetof(struct item, ids)},
    {"keep", CUBATCH_TYPE_U8, 1, {3}, .offset = offsetof(struct item, keep)},
    {"x", CUBATCH_TYPE_F32, 1, {3}, .offset = offsetof(struct item, x)}};
static const float x[] = {1, 2, 3, 4};
static const float linear[] = {20, 31, 42};
static const float negated[] = {-1, -2, -3, -4};
static const float twice[] = {1, 2, 3, 4, 1, 2, 3, 4};

static struct test_daemon daemon_with_models;

static const char *path_of(const char *name)
{
    static _Thread_local char path[PATH_MAX];

    (void)snprintf(path, sizeof path, "%s/%s.onnx", getenv("CUBATCH_TEST_MODELS"), name);
    return path;
}

static cubatch_model load(cubatch *gpu, const char *file, const char *name)
{
    cubatch_model model = 0;

    assert_ok(cubatch_model_load(gpu, path_of(file), name, &model));
    return model;
}

/* Returns whether a text, or else an open pipeline, is described as and makes `expected` of x. */
static bool makes(cubatch *gpu, const char *text, cubatch_pipeline *pipeline, const float *expected,
                  size_t size)
{
    float output[16] = {0};
    const struct cubatch_job job = {.pipeline = pipeline,
                                    .format = CUBATCH_F32,
                                    .input = {{.data = x, .size = sizeof x}},
                                    .output = {.data = output, .size = sizeof output}};
    struct cubatch_result result;
    struct cubatch_shape shape;

    return !cubatch_describe(gpu, text, &job, &shape) && !cubatch_run(gpu, text, &job, &result) &&
           shape.size == size && result.shape.size == size &&
           memcmp((const void *)output, (const void *)expected, size) == 0;
}

#define assert_makes(gpu, text, pipeline, expected)                                                \
    assert_true(makes(gpu, text, pipeline, expected, sizeof(expected)))

static struct item item_of(unsigned index)
{
    return (struct item){{1, 0, index % 2}, {(float)index, 0.5F, 7}, {-1, 100 + index, -3}};
}

static void assert_chosen(const float chosen[3], unsigned index, float factor)
{
    const float expected[] = {factor * (float)index, factor * (float)(100 + index),
                              factor * (index % 2 ? 7.0F : -3.0F)};

    assert_memory_equal(chosen, expected, sizeof expected);
}

TEST(a_model_is_named_after_its_file_and_shows_its_ports)
{
    static const char *const names[] = {"linear", "linear_1", "linear_4", "external"};
    cubatch *gpu = connect_to(&daemon_with_models);
    cubatch_model model = 0;
    char *json = NULL;

    for (size_t i = 0; i < COUNT(names); i++) {
        char text[32];

        model = load(gpu, names[i], NULL);
        (void)snprintf(text, sizeof text, "model=%s", names[i]);
        assert_makes(gpu, text, NULL, linear);
    }
    assert_ok(cubatch_model_details(gpu, model, &json));
    assert_string_equal(json,
                        "{\"name\":\"external\","
                        "\"inputs\":[{\"name\":\"x\",\"type\":\"f32\",\"shape\":[\"n\",4]}],"
                        "\"outputs\":[{\"name\":\"y\",\"type\":\"f32\",\"shape\":[\"n\",3]}]}");
    free(json);
    assert_ok(cubatch_list_models(gpu, &json));
    assert_non_null(strstr(json, "\"name\":\"linear_4\""));
    free(json);
    cubatch_close(gpu);
}

TEST(what_cannot_load_is_refused)
{
    cubatch *gpu = connect_to(&daemon_with_models);
    char name[200] = "";
    cubatch_model model = 7;
    char *json = NULL;

    memset(name, 'a', sizeof name - 1);
    assert_fails(cubatch_model_load(gpu, NULL, NULL, &model), CUBATCH_BAD_REQUEST, "NULL");
    assert_int_equal(model, 0);
    assert_fails(cubatch_model_load(gpu, path_of("absent"), NULL, &model), CUBATCH_BAD_MODEL,
                 "absent.onnx");
    assert_fails(cubatch_model_load(gpu, "/proc/self/exe", NULL, &model), CUBATCH_BAD_MODEL,
                 "ONNX");
    assert_fails(cubatch_model_load(gpu, path_of("linear"), name, &model), CUBATCH_BAD_REQUEST,
                 "longer than 127");
    assert_fails(cubatch_model_load(gpu, path_of("linear"), "", &model), CUBATCH_BAD_REQUEST,
                 "name");
    assert_ok(cubatch_model_unload(gpu, 0));
    assert_fails(cubatch_model_unload(gpu, UINT64_MAX), CUBATCH_BAD_HANDLE, "unloaded");
    assert_fails(cubatch_model_details(gpu, 7, &json), CUBATCH_BAD_HANDLE, "unloaded");
    cubatch_close(gpu);
}

TEST(a_text_follows_its_name_and_an_open_pipeline_keeps_its_model)
{
    cubatch *gpu = connect_to(&daemon_with_models);
    const cubatch_model first = load(gpu, "linear", "m");
    cubatch_pipeline *pipeline = open_pipeline(gpu, "model=m");

    assert_makes(gpu, "model=m", NULL, linear);
    const cubatch_model second = load(gpu, "lengths", "m");
    assert_makes(gpu, "model=m", NULL, negated);
    assert_makes(gpu, NULL, pipeline, linear);
    const cubatch_model third = load(gpu, "twice", "m");
    assert_ok(cubatch_model_unload(gpu, second));
    assert_makes(gpu, "model=m", NULL, twice);
    assert_ok(cubatch_model_unload(gpu, third));
    assert_makes(gpu, "model=m", NULL, linear);
    assert_ok(cubatch_model_unload(gpu, first));
    assert_fails(cubatch_model_unload(gpu, first), CUBATCH_BAD_HANDLE, "unloaded");

    const struct cubatch_job job = bytes_job(x, sizeof x);
    assert_fails(cubatch_run(gpu, "model=m", &job, NULL), CUBATCH_BAD_PIPELINE, "no model");
    assert_makes(gpu, NULL, pipeline, linear);
    cubatch_close(gpu);
}

TEST(named_arrays_are_described_measured_and_run)
{
    const char *text = "model=several[chosen];model=several:output=kept[kept]";
    cubatch *gpu = connect_to(&daemon_with_models);
    const struct item item = item_of(5);
    float chosen[3];
    int64_t kept[3];
    const struct cubatch_output outputs[] = {{.data = chosen, .size = sizeof chosen},
                                             {.data = kept, .size = sizeof kept}};
    const struct cubatch_extension extension = {
        .arrays = item_arrays, .array_count = 3, .outputs = outputs, .output_count = 2};
    const struct cubatch_job job = {.input = {{.data = &item, .size = sizeof item}},
                                    .extension = &extension};
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    struct cubatch_capacity capacity;
    size_t count = 0;

    load(gpu, "several", NULL);
    assert_ok(cubatch_describe_results(gpu, text, &job, layouts, &count));
    assert_int_equal(count, 2);
    assert_int_equal(layouts[1].type, CUBATCH_TYPE_I64);
    assert_int_equal(layouts[1].rank, 1);
    assert_int_equal(layouts[1].dimensions[0], 3);
    assert_ok(cubatch_measure(gpu, text, &job, &capacity));
    assert_true(capacity.items > 0);
    assert_ok(cubatch_run(gpu, text, &job, NULL));
    assert_chosen(chosen, 5, 1);
    assert_memory_equal(kept, ((int64_t[]){1, 0, 1}), sizeof kept);
    cubatch_close(gpu);
}

/* With the odd stride, no item after the first is aligned. */
TEST(a_stack_of_named_arrays_takes_parameters)
{
    static const struct cubatch_parameter factors[STACK] = {{"by", "2"}, {"by", "3"}, {"by", "4"},
                                                            {"by", "5"}, {"by", "6"}, {"by", "7"},
                                                            {"by", "8"}, {"by", "9"}, {"by", "10"}};
    cubatch *gpu = connect_to(&daemon_with_models);
    uint8_t *items = new_region(gpu, STACK * (sizeof(struct item) + 1));
    float *chosen = (void *)new_region(gpu, sizeof(float[STACK][3]));

    load(gpu, "several", NULL);
    for (unsigned round = 0; round < 4; round++) {
        const size_t stride = sizeof(struct item) + round / 2;
        const struct cubatch_extension extension = {.parameters = factors,
                                                    .parameter_count = 1,
                                                    .parameter_sets = round % 2 ? STACK : 0,
                                                    .stack = STACK,
                                                    .arrays = item_arrays,
                                                    .array_count = 3};
        const struct cubatch_job job = {.pipeline = open_pipeline(gpu, "model=several,scale={by}"),
                                        .input = {{.data = items, .size = STACK * stride}},
                                        .output = {.data = chosen, .size = sizeof(float[STACK][3])},
                                        .extension = &extension};
        struct cubatch_result result;
        struct cubatch_shape shape;
        size_t count = 0;

        for (unsigned i = 0; i < STACK; i++)
            memcpy(items + i * stride, (struct item[]){item_of(i)}, sizeof(struct item));
        assert_ok(cubatch_describe(gpu, NULL, &job, &shape));
        assert_int_equal(shape.size, sizeof(float[3]));
        assert_ok(cubatch_submit(gpu, &job, 1, NULL, -1));
        assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
        assert_string_equal(result.message, "");
        for (unsigned i = 0; i < STACK; i++)
            assert_chosen(chosen + (size_t)3 * i, i, round % 2 ? (float)i + 2 : 2);
    }
    cubatch_close(gpu);
}

TEST(bad_named_arrays_are_refused)
{
    cubatch *gpu = connect_to(&daemon_with_models);
    const struct item item = item_of(0);
    struct cubatch_named_array arrays[3];
    struct cubatch_extension extension;
    struct cubatch_shape shape;
    struct cubatch_job job;
    float chosen[3];

    load(gpu, "several", NULL);
#define assert_refused(change, status, part)                                                       \
    extension = (struct cubatch_extension){.arrays = memcpy(arrays, item_arrays, sizeof arrays),   \
                                           .array_count = 3};                                      \
    job = (struct cubatch_job){.input = {{.data = &item, .size = sizeof item}},                    \
                               .output = {.data = chosen, .size = sizeof chosen},                  \
                               .extension = &extension};                                           \
    (change);                                                                                      \
    assert_fails(cubatch_run(gpu, "model=several", &job, NULL), CUBATCH_##status, part);           \
    assert_fails(cubatch_describe(gpu, "model=several", &job, &shape), CUBATCH_##status, part)
    assert_refused(extension.arrays = NULL, BAD_REQUEST, "arrays are NULL");
    assert_refused(extension.array_count = 17, LIMIT, "limit is 16");
    assert_refused(extension.array_count = 2, BAD_SHAPE, "lacks \"x\"");
    assert_refused(extension.reserved[0] = 1, BAD_REQUEST, "reserved");
    assert_refused(job.format = CUBATCH_F32, BAD_SHAPE, "CUBATCH_BYTES");
    assert_refused(job.input[0].size--, BAD_SHAPE, "outside its item");
    assert_refused(arrays[1].name = NULL, BAD_REQUEST, "array 1 is NULL");
    assert_refused(arrays[1].name = "x", BAD_ARGUMENT, "twice");
    assert_refused(arrays[1].name = "", BAD_ARGUMENT, "name");
    assert_refused(arrays[1].reserved[4] = 1, BAD_REQUEST, "reserved");
    assert_refused(arrays[0].type = 99, BAD_SHAPE, "no element type");
    assert_refused(arrays[0].type = CUBATCH_TYPE_I32, BAD_SHAPE, "takes i64 (n, 3)");
    assert_refused(arrays[0].rank = 9, LIMIT, "9 dimensions");
    assert_refused(arrays[0].dimensions[0] = UINT64_MAX, BAD_SHAPE, "larger than any memory");
    assert_refused(arrays[0].offset = 4, BAD_SHAPE, "multiple");
    assert_refused(arrays[0].offset = UINT64_MAX - 7, BAD_SHAPE, "outside its item");
    cubatch_close(gpu);
}

static void *load_and_run(void *gpu)
{
    bool is_right = true;

    for (unsigned round = 0; round < 20 && is_right; round++) {
        cubatch_model model = 0;

        is_right = !cubatch_model_load(gpu, path_of("twice"), NULL, &model) &&
                   makes(gpu, "model=twice", NULL, twice, sizeof twice) &&
                   !cubatch_model_unload(gpu, model);
    }
    return is_right ? gpu : NULL;
}

TEST(threads_load_run_and_unload_one_name)
{
    cubatch *gpu = connect_to(&daemon_with_models);
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, load_and_run, gpu), 0);
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *returned = NULL;

        assert_int_equal(pthread_join(threads[i], &returned), 0);
        assert_non_null(returned);
    }
    cubatch_close(gpu);
}

TEST(a_model_outlasts_a_forked_child_and_the_worker)
{
    cubatch *gpu = connect_to(&daemon_with_models);
    cubatch_model model = load(gpu, "external", NULL);
    const pid_t child = fork();

    if (child == 0) {
        const bool is_refused =
            cubatch_model_unload(gpu, model) == CUBATCH_FORKED &&
            cubatch_model_load(gpu, path_of("linear"), NULL, &model) == CUBATCH_FORKED;

        cubatch_close(gpu);
        _exit(!is_refused);
    }
    assert_true(child_succeeded(child));
    assert_makes(gpu, "model=external", NULL, linear);
    assert_status_becomes(&daemon_with_models, "worker", "restarts", 0);
    assert_int_equal(kill(worker_of(&daemon_with_models), SIGKILL), 0);
    assert_makes(gpu, "model=external", NULL, linear);
    assert_status_becomes(&daemon_with_models, "worker", "restarts", 1);
    cubatch_close(gpu);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_is_named_after_its_file_and_shows_its_ports),
        cmocka_unit_test(what_cannot_load_is_refused),
        cmocka_unit_test(a_text_follows_its_name_and_an_open_pipeline_keeps_its_model),
        cmocka_unit_test(named_arrays_are_described_measured_and_run),
        cmocka_unit_test(a_stack_of_named_arrays_takes_parameters),
        cmocka_unit_test(bad_named_arrays_are_refused),
        cmocka_unit_test(threads_load_run_and_unload_one_name),
        cmocka_unit_test(a_model_outlasts_a_forked_child_and_the_worker)};
    const char *backend = argc > 1 ? argv[1] : "cpu";
    char options[PATH_MAX];

    if (backend_is_missing(backend))
        return EXIT_SKIPPED;
    (void)snprintf(options, sizeof options, "--onnxruntime=%s", getenv("CUBATCH_ONNXRUNTIME"));
    if (setvbuf(stdout, NULL, _IONBF, 0) != 0 ||
        !test_daemon_start(&daemon_with_models, backend, options))
        return EXIT_FAILURE;

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return test_daemon_stop(&daemon_with_models, SIGTERM) && !failures ? EXIT_SUCCESS
                                                                       : EXIT_FAILURE;
}

/* Makes the Nth allocation of a mixed workload fail, for every N: on the heap, in shared memory,
 * on the device or in pinning. */
#include "proto/util/base64.h"
#include "proto/util/shm.h"
#include "tests/support/faults.h"
#include "tests/support/fixture.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define BUFFER_BYTES 300000
#define LARGE_BYTES (1500 * KIB)
#define BUFFERS 3

static struct test_daemon faulty;
static uint8_t bytes[LARGE_BYTES];
static struct cubatch_stats large_stats;
static unsigned errors; /* of this round */

/* A failure must blame memory, or the connection that was closed for the lack of it. */
static bool succeeds(int status)
{
    if (status && !strstr(cubatch_last_error(), "emory"))
        assert_fails(status, CUBATCH_DISCONNECTED, "connect again");
    errors += status != CUBATCH_OK;
    return !status;
}

static void use_buffers(cubatch *gpu)
{
    static uint8_t back[BUFFER_BYTES];
    cubatch_buffer buffers[BUFFERS] = {0};
    bool filled[BUFFERS];

    /* The budget holds two, so they spill and come back. */
    for (size_t i = 0; i < BUFFERS; i++)
        filled[i] = succeeds(cubatch_buffer_alloc(gpu, BUFFER_BYTES, &buffers[i])) &&
                    succeeds(cubatch_buffer_upload(gpu, buffers[i], 0, bytes + i, BUFFER_BYTES));
    for (size_t i = 0; i < BUFFERS; i++)
        if (filled[i] && succeeds(cubatch_buffer_download(gpu, buffers[i], 0, back, BUFFER_BYTES)))
            assert_true(memcmp(back, bytes + i, BUFFER_BYTES) == 0);
    succeeds(cubatch_buffer_free(gpu, buffers[1]));
}

static void use_jobs(cubatch *gpu)
{
    const struct shape in = shape_make(FORMAT_NV12, 64, 64, 3);
    static uint8_t made[9 * 9 * 3];
    struct cubatch_job job = image_job(&in, bytes, made, sizeof made);
    struct cubatch_capacity capacity;
    struct cubatch_result result;
    cubatch_pipeline *stats = NULL;
    struct shape out;

    memset(made, 0, sizeof made);
    if (succeeds(cubatch_run(gpu, "convert=rgb,resize=9x9", &job, NULL))) {
        uint8_t *expected = required(reference_run("convert=rgb,resize=9x9", &in, bytes, &out));

        assert_memory_equal(made, expected, sizeof made);
        free(expected);
    }
    if (succeeds(cubatch_measure(gpu, "convert=rgb,resize=9x9,blur=3", &job, &capacity)))
        assert_true(capacity.item_bytes > 0);
    if (!succeeds(cubatch_pipeline_open(gpu, "stats", &stats)))
        return;
    /* A small piece read in place, and a large one that the daemon cuts again. */
    job = bytes_job(bytes, 100);
    job.pipeline = stats;
    job.flags = CUBATCH_MORE_FOLLOWS;
    if (!succeeds(cubatch_run(gpu, NULL, &job, NULL)))
        return;
    job.input[0] = (struct cubatch_input){.data = bytes + 100, .size = LARGE_BYTES - 100};
    job.flags = CUBATCH_CONTINUES;
    if (succeeds(cubatch_run(gpu, NULL, &job, &result)))
        assert_true(stats_are_equal(&result.record.stats, &large_stats));
}

/* Returns the result of a request on a new connection, or NULL if memory ran out. */
static cJSON *ask(const char *request)
{
    cJSON *reply = test_daemon_ask(&faulty, request);
    const cJSON *refusal = cJSON_GetObjectItem(reply, "error");
    cJSON *result = cJSON_DetachItemFromObject(reply, "result");

    if (refusal)
        assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(refusal, "code")),
                            "no_memory");
    errors += !result;
    cJSON_Delete(reply);
    return result;
}

/* A reply must be whole or an error, so the comparison also finds a key that was left out. */
static void expect(const char *request, const char *expected_text)
{
    cJSON *expected = required(cJSON_Parse(expected_text));
    cJSON *result = ask(request);

    cJSON_DeleteItemFromObject(result, "handle");
    assert_true(!result || cJSON_Compare(result, expected, true));
    cJSON_Delete(result);
    cJSON_Delete(expected);
}

#define JSON(...) #__VA_ARGS__ "\n"

// clang-format off
static void use_inline_run(void)
{
    expect(JSON({"id": 1, "cmd": "run", "pipeline": "stats", "data": "AQIJ"}),
           JSON({"count": 3, "min": 1, "max": 9, "sum": 12, "runs": 3}));
}

/* This stack of frames has a plan for each item, more than one result, a seed and state. */
static void run_stack(void)
{
    expect(JSON({"cmd": "run", "pipeline": "crop={box}[c];[c]random_flip,jitter:contrast=1,rotate=90[a];[c]diff,tensor,sum[b]",
                 "seed": "7",
                 "format": "gray", "width": 2, "height": 1, "stack": 2, "data": "AAEC/w==",
                 "params": [{"box": [0, 0, 1, 1]}, {"box": "1x1+1+0"}]}),
           JSON({"items": [
               {"a": {"format": "gray", "width": 1, "height": 1, "channels": 1, "size": 1,
                      "data": "AA=="}, "b": {"count": 1, "sum": 0}},
               {"a": {"format": "gray", "width": 1, "height": 1, "channels": 1, "size": 1,
                      "data": "/w=="}, "b": {"count": 1, "sum": 1}}]}));
}

static void open_without_ring(void)
{
    expect(JSON({"cmd": "open", "pipeline": "scale={by},sum[s]", "details": true}),
           JSON({"record": true, "output": false, "stateful": false, "inputs": 1,
                 "results": [{"name": "s", "step": "sum", "size": 16, "fields": [
                     {"name": "count", "type": "u64", "offset": 0},
                     {"name": "sum", "type": "f64", "offset": 8}]}],
                 "params": [{"name": "by", "shapes_results": false}],
                 "first_steps": ["scale"], "kernels": [], "models": []}));
}

static void describe_array(void)
{
    expect(JSON({"cmd": "describe", "pipeline": "scale=2[s]", "type": "f32", "shape": [3]}),
           JSON({"format": "array", "width": 0, "height": 0, "channels": 0, "size": 12,
                 "type": "f32", "shape": [3], "results": [
                     {"name": "s", "format": "array", "width": 0, "height": 0, "channels": 0,
                      "size": 12, "type": "f32", "shape": [3]}]}));
}

/* This is doubled() of model_bytes.py, whose output's size takes a trial. */
#define MODEL_BASE64 \
    "CAgyADpOCh4KAXgKAXgSAXkiBkNvbmNhdCoLCgRheGlzGAGgAQISAWdaFQoBeBIQCg4IARIKCgMSAW4KAxIBa2ISCgF5" \
    "Eg0KCwgBEgcKAxIBbgoAQgIQEQ=="

static void load_model(void)
{
    expect("{\"cmd\":\"load_model\",\"name\":\"m\",\"data\":\"" MODEL_BASE64 "\"}\n",
           JSON({"name": "m", "inputs": [{"name": "x", "type": "f32", "shape": ["n", "k"]}],
                 "outputs": [{"name": "y", "type": "f32", "shape": ["n", null]}]}));
}

static void run_folder_model(void)
{
    expect(JSON({"cmd": "run", "pipeline": "model=m,sum",
                 "arrays": {"x": {"type": "f32", "shape": [1], "data": "AAAQQQ=="}}}),
           JSON({"count": 2, "sum": 18}));
}
// clang-format on

static void run_workload(void)
{
    cubatch *gpu = NULL;

    if (succeeds(cubatch_connect(faulty.socket, &gpu))) {
        use_buffers(gpu);
        use_jobs(gpu);
    }
    cubatch_close(gpu);
    use_inline_run();
}

/* Returns its rounds. */
static long sweep(struct faults *faults, void (*workload)(void))
{
    long n = 0;

    /* Until the workload ends with the fault still to come. */
    for (long left = 0; left <= 0;) {
        const long survivable = atomic_load(&faults->injected[FAULT_DEVICE]) +
                                atomic_load(&faults->injected[FAULT_PIN]);

        atomic_store(&faults->countdown, ++n);
        errors = 0;
        workload();
        left = atomic_exchange(&faults->countdown, 0);
        if (left > 0 || atomic_load(&faults->injected[FAULT_DEVICE]) +
                                atomic_load(&faults->injected[FAULT_PIN]) >
                            survivable)
            assert_int_equal(errors, 0);
    }
    return n;
}

static bool has_hit_each_kind(struct faults *faults)
{
    for (int kind = 0; kind < FAULT_KINDS; kind++)
        if (atomic_load(&faults->injected[kind]) < 2)
            return false;
    return true;
}

static struct faults *start_faulty(const char *options)
{
    char path[] = "/tmp/cubatch-test-XXXXXX";
    int fd = mkstemp(path);
    void *shared = NULL;
    struct error error;

    assert_false(fd < 0 || ftruncate(fd, sizeof(struct faults)) ||
                 shm_map(fd, sizeof(struct faults), &shared, &error) ||
                 setenv("CUBATCH_FAULTS", path, 1));
    test_daemon_program = "cubatchd-faulty";
    assert_true(test_daemon_start(&faulty, "cpu", options));
    assert_int_equal(unlink(path), 0);
    fd_close(&fd);
    return required(shared);
}

static void stop_faulty(struct faults *faults, int descriptors)
{
    assert_nothing_left(&faulty, descriptors);
    assert_int_equal(test_daemon_number(&faulty, "worker", "restarts"), 0);
    assert_true(atomic_load(&faults->live) > 0);
    assert_true(test_daemon_stop(&faulty, SIGTERM));
    assert_int_equal(atomic_load(&faults->live), 0);
}

TEST(every_allocation_may_fail)
{
    struct faults *faults = start_faulty("--device-memory 4M");
    const int descriptors = count_descriptors(&faulty);
    uint64_t seed = 1;
    long n = 0;

    random_fill_runs(&seed, bytes, LARGE_BYTES);
    large_stats = reference_stats(bytes, LARGE_BYTES);
    /* Timing changes the order of allocations, so one sweep can step over a rare kind. */
    for (int sweeps = 0; sweeps < 4 && !has_hit_each_kind(faults); sweeps++)
        n += sweep(faults, run_workload);
    /* These are swept one by one, because a sweep's time grows with the square of its workload. */
    n += sweep(faults, run_stack);
    n += sweep(faults, open_without_ring);
    n += sweep(faults, describe_array);
    print_message("%ld rounds, with %ld host, %ld device and %ld pinning faults\n", n,
                  atomic_load(&faults->injected[FAULT_HOST]),
                  atomic_load(&faults->injected[FAULT_DEVICE]),
                  atomic_load(&faults->injected[FAULT_PIN]));
    assert_true(has_hit_each_kind(faults));
    stop_faulty(faults, descriptors);
}

TEST(every_allocation_for_a_model_may_fail)
{
    const char *library = getenv("CUBATCH_ONNXRUNTIME");
    char folder[] = "/tmp/cubatch-test-XXXXXX";
    char path[sizeof folder + sizeof "/m.onnx"];
    char options[PATH_MAX];
    struct error error;
    size_t size = 0;

    if (!library || !*library)
        skip_because("there is no ONNX Runtime: install tests/requirements.txt, or set "
                     "CUBATCH_ONNXRUNTIME");
    assert_non_null(mkdtemp(folder));
    (void)snprintf(path, sizeof path, "%s/m.onnx", folder);
    (void)snprintf(options, sizeof options, "--model-keep-ms 0 --models %s --onnxruntime %s",
                   folder, library);

    FILE *file = required(fopen(path, "wb"));
    assert_false(base64_decode(MODEL_BASE64, bytes, &size, &error) ||
                 fwrite(bytes, 1, size, file) != size || fclose(file));

    struct faults *faults = start_faulty(options);
    /* The first use starts threads, and opens the library. */
    run_folder_model();

    const int descriptors = count_descriptors(&faulty);
    assert_true(sweep(faults, load_model) > 10 && sweep(faults, run_folder_model) > 10);
    assert_status_becomes(&faulty, "models", "count", 0);
    stop_faulty(faults, descriptors);
    assert_false(unlink(path) || rmdir(folder));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_allocation_may_fail),
                                       cmocka_unit_test(every_allocation_for_a_model_may_fail)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* Resident buffers, and jobs that follow one another. */
#include "tests/support/fixture.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

static void assert_intact(cubatch *gpu, cubatch_buffer buffer, uint64_t size, uint64_t seed)
{
    uint8_t *bytes = required(malloc(2 * size));

    random_fill(&seed, bytes, size);
    assert_ok(cubatch_buffer_download(gpu, buffer, 0, bytes + size, size));
    assert_true(memcmp(bytes, bytes + size, size) == 0);
    free(bytes);
}

static struct cubatch_job buffer_job(cubatch_buffer buffer, uint64_t size)
{
    return (struct cubatch_job){.input = {{.buffer = buffer, .size = size}}};
}

static uint64_t size_of(size_t index)
{
    return index % 4 ? 1 + index * 997 : 3 * MIB + index * 50021;
}

TEST(four_times_the_budget_reads_back_even_from_a_new_worker)
{
    cubatch_buffer buffers[128];
    struct test_daemon daemon;
    uint64_t total = 0;

    assert_true(test_daemon_start(&daemon, fixture_backend, "--device-memory 48M"));
    cubatch *gpu = connect_to(&daemon);
    for (size_t i = 0; i < COUNT(buffers); total += size_of(i++))
        buffers[i] = new_filled(gpu, size_of(i), i);
    assert_true(total >= 4 * (48 * MIB));
    for (int round = 0; round < 2; round++) {
        assert_true(test_daemon_number(&daemon, "buffers", "spilled_bytes") >= 3.0 * 48 * MIB);
        /* The last first, which are those that the worker left on the device. */
        for (size_t n = 0; n < COUNT(buffers); n++) {
            const size_t i = round ? COUNT(buffers) - 1 - n : n;

            assert_intact(gpu, buffers[i], size_of(i), i);
        }
        assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
        assert_status_becomes(&daemon, "worker", "restarts", round + 1);
    }
    assert_in_range(test_daemon_number(&daemon, "memory", "peak"), 40 * MIB, 48 * MIB);
    cubatch_close(gpu);
    assert_status_becomes(&daemon, "buffers", "spilled_bytes", 0);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

/* Each job reads the buffer that the last one wrote and spills another, so a worker that is
 * killed is nearly always in the middle of a move. */
TEST(a_chain_of_jobs_survives_spills_and_dead_workers)
{
    enum {
        RING = 5,
        LINKS = 150,
        FLOATS = 400000
    };
    static float values[FLOATS];
    cubatch_buffer buffers[RING];
    struct cubatch_result result;
    struct test_daemon daemon;
    size_t count = 0;

    assert_true(test_daemon_start(&daemon, fixture_backend, "--device-memory 6M"));
    cubatch *gpu = connect_to(&daemon);
    cubatch_pipeline *increment = open_pipeline(gpu, "scale=1:1");
    for (int i = 0; i < RING; i++)
        buffers[i] = new_buffer(gpu, sizeof values);
    for (int i = 0; i < LINKS; i++) {
        struct cubatch_job job = buffer_job(buffers[i % RING], sizeof values);

        job.pipeline = increment;
        job.flags = CUBATCH_AFTER_EARLIER;
        job.tag = (uint64_t)i;
        job.output =
            (struct cubatch_output){.buffer = buffers[(i + 1) % RING], .size = sizeof values};
        assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
    }
    for (int i = 0, kills = 0; i < LINKS; i++) {
        assert_ok(cubatch_reap(gpu, &result, 1, &count, 60000));
        assert_string_equal(result.message, "");
        assert_true(count == 1 && result.tag == (uint64_t)i);
        if (i % 30 == 7 && test_daemon_number(&daemon, "jobs", "completed") < LINKS - 20) {
            const double completed = test_daemon_number(&daemon, "jobs", "completed");

            assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
            assert_status_becomes(&daemon, "worker", "restarts", ++kills);
            while (test_daemon_number(&daemon, "jobs", "completed") <
                   fmin(completed + 10, LINKS - 5))
                sleep_ms(1);
        }
    }
    assert_ok(cubatch_buffer_download(gpu, buffers[LINKS % RING], 0, values, sizeof values));
    for (int i = 0; i < FLOATS; i++)
        assert_true(values[i] == LINKS);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

TEST(the_least_recently_used_spills)
{
    struct test_daemon daemon;
    cubatch_buffer buffers[4];

    assert_true(test_daemon_start(&daemon, fixture_backend, "--device-memory 6M"));
    cubatch *gpu = connect_to(&daemon);
    for (size_t i = 0; i < 3; i++)
        buffers[i] = new_filled(gpu, MIB, i);
    assert_intact(gpu, buffers[0], MIB, 0);
    buffers[3] = new_buffer(gpu, MIB);
    assert_int_equal(place_of(gpu, buffers[3]), CUBATCH_UNUSED);
    assert_ok(cubatch_buffer_upload(gpu, buffers[3], 5, "x", 1));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(place_of(gpu, buffers[i]), i == 1 ? CUBATCH_SPILLED : CUBATCH_ON_DEVICE);
    assert_fails(cubatch_buffer_alloc(gpu, 6 * MIB + 1, &buffers[0]), CUBATCH_NO_MEMORY,
                 "budget is 6291456");
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

TEST(one_upload_feeds_several_pipelines)
{
    static const char *const texts[] = {"convert=rgb,resize=100x70,tensor", "convert=gray",
                                        "histogram"};
    const struct shape in = shape_make(FORMAT_I420, 321, 243, 3);
    static uint8_t frame[200000];
    static uint8_t made[100000];
    cubatch *gpu = connect_to(&fixture_daemon);
    const cubatch_buffer source = new_buffer(gpu, in.size + 3);
    const cubatch_buffer target = new_buffer(gpu, sizeof made + 1);
    uint64_t seed = 1;
    struct shape out;

    random_fill(&seed, frame, in.size);
    assert_ok(cubatch_buffer_upload(gpu, source, 3, frame, in.size));
    for (size_t i = 0; i < 2 * COUNT(texts); i++) {
        uint8_t *expected = required(reference_run(texts[i / 2], &in, frame, &out));
        struct cubatch_job job = image_job(&in, NULL, NULL, out.size);

        job.input[0].buffer = source;
        job.input[0].offset = 3;
        job.output.buffer = target;
        job.output.offset = i % 2;
        assert_ok(cubatch_run(gpu, texts[i / 2], &job, NULL));
        assert_ok(cubatch_buffer_download(gpu, target, i % 2, made, out.size));
        assert_true(memcmp(made, expected, out.size) == 0);
        free(expected);
    }
    cubatch_close(gpu);
}

TEST(new_memory_is_zeros_and_a_dead_handle_is_an_error)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch *other = connect_to(&fixture_daemon);
    const cubatch_buffer kept = new_filled(gpu, 100, 1);
    struct cubatch_result result;
    uint8_t byte = 0;

    for (uint64_t i = 0; i < 20; i++) {
        const uint64_t size = i % 2 ? 1000 : 3 * MIB;
        const cubatch_buffer old = new_filled(gpu, size, i);

        assert_ok(cubatch_buffer_free(gpu, old));
        struct cubatch_job job = buffer_job(new_buffer(gpu, size), size);
        assert_ok(cubatch_run(gpu, "stats", &job, &result));
        assert_true(result.record.stats.count == size && result.record.stats.max == 0);
        assert_int_equal(place_of(gpu, old), CUBATCH_DEAD);
        assert_fails(cubatch_buffer_download(gpu, old, 0, &byte, 1), CUBATCH_BAD_HANDLE, "freed");
        assert_fails(cubatch_buffer_free(gpu, old), CUBATCH_BAD_HANDLE, "freed");
    }
    new_filled(other, 100, 2);
    assert_int_equal(place_of(other, kept), CUBATCH_DEAD);
    assert_int_equal(place_of(gpu, UINT64_MAX), CUBATCH_DEAD);
    assert_fails(cubatch_buffer_download(other, kept, 0, &byte, 1), CUBATCH_BAD_HANDLE,
                 "not this connection's");
    assert_fails(cubatch_buffer_free(other, kept), CUBATCH_BAD_HANDLE, "not this connection's");
    assert_fails(cubatch_buffer_upload(gpu, kept, 99, "ab", 2), CUBATCH_BAD_RANGE,
                 "in a buffer of 100");

    struct cubatch_job copy = buffer_job(kept, 50);
    copy.flags = CUBATCH_COPY;
    copy.output = (struct cubatch_output){.buffer = kept, .offset = 49, .size = 50};
    assert_fails(cubatch_run(gpu, NULL, &copy, NULL), CUBATCH_OVERLAP, "overlaps");
    assert_intact(gpu, kept, 100, 1);
    copy.input[0].size = 100;
    copy.output = (struct cubatch_output){.buffer = new_buffer(gpu, 100), .size = 100};
    assert_ok(cubatch_run(gpu, NULL, &copy, NULL));
    assert_intact(gpu, copy.output.buffer, 100, 1);
    cubatch_close(other);
    cubatch_close(gpu);
}

TEST(freeing_lets_earlier_jobs_finish)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_job job = buffer_job(new_filled(gpu, 4 * MIB, 1), 4 * MIB);
    struct cubatch_result first;
    struct cubatch_result result;
    size_t count = 0;

    job.pipeline = open_pipeline(gpu, "stats");
    assert_ok(cubatch_run(gpu, NULL, &job, &first));
    for (int i = 0; i < 60; i++) {
        job.flags = i % 3 ? 0 : CUBATCH_AFTER_EARLIER;
        assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
    }
    assert_ok(cubatch_buffer_free(gpu, job.input[0].buffer));
    assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
    for (int i = 0; i <= 60; i++) {
        assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
        assert_int_equal(result.status, i < 60 ? CUBATCH_OK : CUBATCH_BAD_HANDLE);
        assert_true(i == 60 || stats_are_equal(&result.record.stats, &first.record.stats));
    }
    cubatch_close(gpu);
}

static long resident_pages(pid_t process)
{
    char text[128];

    (void)snprintf(text, sizeof text, "/proc/%d/statm", process);
    FILE *file = required(fopen(text, "r"));
    assert_non_null(fgets(text, sizeof text, file));
    assert_int_equal(fclose(file), 0);
    return strtol(required(strchr(text, ' ')), NULL, 10);
}

TEST(ten_thousand_cycles_leave_nothing_behind)
{
    const int descriptors = count_descriptors(&fixture_daemon);
    const pid_t worker = worker_of(&fixture_daemon);
    cubatch *gpu = connect_to(&fixture_daemon);
    long pages = 0;

    for (int i = 0; i < 10000; i++) {
        const cubatch_buffer buffer = new_buffer(gpu, 1 + (uint64_t)i * 100);
        uint8_t *region = i % 10 ? NULL : new_region(gpu, 4096);

        if (region)
            assert_ok(cubatch_buffer_upload(gpu, buffer, 0, region, 1));
        assert_ok(cubatch_buffer_free(gpu, buffer));
        assert_ok(cubatch_region_free(gpu, region));
        pages = i == 1000 ? resident_pages(worker) + resident_pages(fixture_daemon.pid) : pages;
    }
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* which keep freed memory */
    assert_true(resident_pages(worker) + resident_pages(fixture_daemon.pid) < pages + 128);
#endif
    cubatch_close(gpu);
    assert_nothing_left(&fixture_daemon, descriptors);
}

FIXTURE_MAIN(cmocka_unit_test(four_times_the_budget_reads_back_even_from_a_new_worker),
             cmocka_unit_test(a_chain_of_jobs_survives_spills_and_dead_workers),
             cmocka_unit_test(the_least_recently_used_spills),
             cmocka_unit_test(one_upload_feeds_several_pipelines),
             cmocka_unit_test(new_memory_is_zeros_and_a_dead_handle_is_an_error),
             cmocka_unit_test(freeing_lets_earlier_jobs_finish),
             cmocka_unit_test(ten_thousand_cycles_leave_nothing_behind))

/* Work that does not fit: items that the daemon cuts, items that come in pieces, and refusals. */
#include "tests/support/fixture.h"

#include <signal.h>

#define ITEM_BYTES (9 * MIB + 4004)

static struct test_daemon small;

static cubatch *connect_to_small(const char *options)
{
    assert_true(test_daemon_start(&small, fixture_backend, options));
    return connect_to(&small);
}

static void stop_small(cubatch *gpu, uint64_t budget)
{
    assert_in_range(test_daemon_number(&small, "memory", "peak"), 1, budget);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&small, SIGTERM));
}

TEST(an_indivisible_job_is_refused_with_both_figures)
{
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    cubatch *gpu = connect_to_small("--device-memory 256M");
    uint8_t *bytes = new_region(gpu, 8 * MIB);
    struct cubatch_job jobs[100] = {image_job(&dot, bytes, NULL, 0)};
    struct cubatch_result results[100];
    uint64_t seed = 5;

    random_fill_runs(&seed, bytes, 8 * MIB);
    assert_fails(cubatch_run(gpu, "resize=32768x16384,stats", jobs, NULL), CUBATCH_NO_MEMORY,
                 "needs 536870912 bytes of device memory, and the budget is 268435456");
    for (size_t i = 0; i < COUNT(jobs); i++)
        jobs[i] = bytes_job(bytes, 8 * MIB);
    assert_ok(cubatch_run_many(gpu, "stats", jobs, COUNT(jobs), results));
    assert_stats_of(&results[0], bytes, 8 * MIB);
    for (size_t i = 1; i < COUNT(jobs); i++)
        assert_true(stats_are_equal(&results[i].record.stats, &results[0].record.stats));
    assert_status_becomes(&small, "memory", "used", 0);
    stop_small(gpu, 256 * MIB);
}

/* At every alignment, pinned and not. Runs are long, so that some cross the seams. */
static void check_records(cubatch *gpu, uint8_t *bytes)
{
    const struct shape frame = shape_make(FORMAT_I420, 2501, 2401, 3);
    struct cubatch_result result;
    uint64_t seed = 1;

    for (size_t i = 0; i < ITEM_BYTES + 3; i++)
        bytes[i] = i % 3 && random_below(&seed, 4) ? bytes[i - 1] : (uint8_t)random_below(&seed, 5);
    for (size_t offset = 0; offset < 3; offset++) {
        uint64_t bins[2][256] = {0};
        struct cubatch_job job =
            offset ? bytes_job(bytes + offset, ITEM_BYTES) : image_job(&frame, bytes, NULL, 0);

        job.output = (struct cubatch_output){.data = bins[0], .size = sizeof bins[0]};
        assert_ok(cubatch_run(gpu, "stats", &job, &result));
        assert_stats_of(&result, bytes + offset, job.input[0].size);
        assert_ok(cubatch_run(gpu, "histogram", &job, NULL));
        for (size_t i = 0; i < job.input[0].size; i++)
            bins[1][bytes[offset + i]]++;
        assert_memory_equal(bins[0], bins[1], sizeof bins[0]);
    }
}

static void check_arrays(cubatch *gpu, uint8_t *memory, size_t offset)
{
    const size_t count = ITEM_BYTES / sizeof(float);
    uint8_t *parts[] = {memory + offset, memory + ITEM_BYTES + 2 * offset,
                        memory + 2 * ITEM_BYTES + 3 * offset};
    struct cubatch_job job = bytes_job(parts[0], ITEM_BYTES);
    struct cubatch_result result;
    double dot = 0;

    for (size_t i = 0; i < count; i++) {
        const float pair[] = {(float)(i % 1001), (float)(i % 77) - 30};

        memcpy(parts[0] + 4 * i, &pair[0], 4);
        memcpy(parts[1] + 4 * i, &pair[1], 4);
        dot += (double)pair[0] * pair[1];
    }
    job.second = (struct cubatch_input){.data = parts[1], .size = ITEM_BYTES};
    job.output = (struct cubatch_output){.data = parts[2], .size = ITEM_BYTES};
    assert_ok(cubatch_run(gpu, "mul,sum", &job, &result));
    assert_true(result.record.sum.count == count && result.record.sum.sum == dot);
    assert_ok(cubatch_run(gpu, "scale=2:1,add", &job, &result));
    assert_true(result.shape.format == CUBATCH_F32 && result.shape.size == ITEM_BYTES);
    for (size_t i = 0; i < count; i++) {
        float made = 0;

        memcpy(&made, parts[2] + 4 * i, 4);
        assert_true(made == (float)(i % 1001) * 2 + 1 + (float)(i % 77) - 30);
    }
}

/* With long time slices, only memory limits the size of a piece, even on a slow machine. */
TEST(items_larger_than_the_budget_are_exact)
{
    for (int pinned = 0; pinned < 2; pinned++) {
        cubatch *gpu = connect_to_small(
            pinned ? "--slice-us 1000000 --device-memory 1M"
                   : "--slice-us 1000000 --device-memory 3M --user-pinned-memory 0");
        uint8_t *memory = new_region(gpu, 3 * ITEM_BYTES + 16);

        check_records(gpu, memory);
        check_arrays(gpu, memory, (size_t)pinned);
        assert_int_equal(test_daemon_number(&small, "jobs", "streamed"), 8);
        assert_int_equal(test_daemon_number(&small, "jobs", "staged"), pinned ? 0 : 8);
        assert_int_equal(test_daemon_number(&small, "regions", "unpinned_bytes") > 0, !pinned);
        assert_true(test_daemon_number(&small, "batches", "cut") > 50);
        stop_small(gpu, pinned ? MIB : 3 * MIB);
    }
}

static int send_piece(cubatch *gpu, cubatch_pipeline *pipeline, uint32_t flags, const uint8_t *data,
                      uint64_t size)
{
    struct cubatch_job job = bytes_job(data, size);

    job.pipeline = pipeline;
    job.flags = flags;
    return cubatch_submit(gpu, &job, 1, NULL, 0);
}

static struct cubatch_result next_result(cubatch *gpu)
{
    struct cubatch_result result;
    size_t count = 0;

    assert_ok(cubatch_reap(gpu, &result, 1, &count, 60000));
    assert_int_equal(count, 1);
    return result;
}

TEST(an_item_in_pieces_is_counted_once_across_a_dead_worker)
{
    enum {
        PIECES = 300
    };
    cubatch *gpu = connect_to_small("--device-memory 1M");
    cubatch_pipeline *stats = open_pipeline(gpu, "stats");
    uint8_t *bytes = new_region(gpu, 64 * MIB);
    uint64_t ends[PIECES + 1] = {0};
    uint64_t seed = 2;

    for (size_t i = 0; i < PIECES; i++)
        ends[i + 1] =
            ends[i] + (i % 7 ? random_below(&seed, 1000000) >> random_below(&seed, 20) : 0);
    random_fill_runs(&seed, bytes, ends[PIECES]);
    for (size_t i = 0; i < PIECES; i++)
        assert_ok(send_piece(
            gpu, stats, (i ? CUBATCH_CONTINUES : 0) | (i + 1 < PIECES ? CUBATCH_MORE_FOLLOWS : 0),
            bytes + ends[i], ends[i + 1] - ends[i]));
    for (size_t i = 1; i <= PIECES; i++) {
        const struct cubatch_result result = next_result(gpu);

        assert_int_equal(result.record.stats.count, ends[i]);
        if (i == 20)
            assert_int_equal(kill(worker_of(&small), SIGKILL), 0);
        if (i % 100 == 0)
            assert_stats_of(&result, bytes, ends[i]);
    }
    assert_status_becomes(&small, "worker", "restarts", 1);
    stop_small(gpu, MIB);
}

TEST(an_item_that_has_lost_a_piece_gives_no_result)
{
    static const struct {
        uint32_t flags;
        uint32_t size;
        int status;
        uint32_t count;
    } pieces[] = {
        {CUBATCH_CONTINUES, 1, CUBATCH_BAD_REQUEST, 0},
        {CUBATCH_MORE_FOLLOWS, 2, CUBATCH_OK, 2},
        {CUBATCH_AFTER_EARLIER, 50, CUBATCH_OK, 50},
        {CUBATCH_CONTINUES | CUBATCH_MORE_FOLLOWS, 3, CUBATCH_OK, 5},
        {CUBATCH_CONTINUES | CUBATCH_MORE_FOLLOWS, 101, CUBATCH_BAD_RANGE, 0},
        {CUBATCH_CONTINUES, 4, CUBATCH_BAD_REQUEST, 0},
        {CUBATCH_MORE_FOLLOWS, 6, CUBATCH_OK, 6},
        {CUBATCH_MORE_FOLLOWS, 7, CUBATCH_OK, 7},
        {CUBATCH_CONTINUES, 8, CUBATCH_OK, 15},
        {CUBATCH_CONTINUES, 9, CUBATCH_BAD_REQUEST, 0},
    };
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *stats = open_pipeline(gpu, "stats");
    const uint8_t *bytes = new_region(gpu, 100);

    for (size_t i = 0; i < COUNT(pieces); i++)
        assert_ok(send_piece(gpu, stats, pieces[i].flags, bytes, pieces[i].size));
    for (size_t i = 0; i < COUNT(pieces); i++) {
        const struct cubatch_result result = next_result(gpu);

        assert_int_equal(result.status, pieces[i].status);
        assert_int_equal(result.record.stats.count, pieces[i].count);
    }
    assert_fails(
        cubatch_run(gpu, "stats", &(struct cubatch_job){.flags = CUBATCH_MORE_FOLLOWS}, NULL),
        CUBATCH_BAD_REQUEST, "cubatch_pipeline_open");
    cubatch_close(gpu);
}

/* With the worker stopped, every job is waiting when it cuts the first batch. */
static double largest_batch_of(cubatch *gpu, const struct cubatch_job *job, int count,
                               uint64_t bytes)
{
    assert_int_equal(kill(worker_of(&small), SIGSTOP), 0);
    sleep_ms(100);
    for (int i = 0; i < count; i++)
        assert_ok(cubatch_submit(gpu, job, 1, NULL, 0));
    assert_int_equal(kill(worker_of(&small), SIGCONT), 0);
    for (int i = 0; i < count; i++)
        assert_int_equal(next_result(gpu).record.stats.count, bytes);
    return test_daemon_number(&small, "batches", "largest");
}

TEST(measure_says_how_many_fit_a_batch)
{
    static const char text[] = "resize=1024x1024,stats";
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    cubatch *gpu = connect_to_small("--device-memory 72M");
    struct cubatch_job job = image_job(&dot, new_region(gpu, 1), NULL, 0);
    const bool on_gpu = strcmp(fixture_backend, "cuda") == 0;
    struct cubatch_capacity capacity;

    assert_ok(cubatch_measure(gpu, NULL, NULL, &capacity));
    assert_true(capacity.budget == 72 * MIB && capacity.free > capacity.budget &&
                capacity.total >= capacity.free);
    assert_true((capacity.driver_version >= 11000) == on_gpu &&
                (capacity.runtime_version >= 11000) == on_gpu);
    assert_ok(cubatch_measure(gpu, "resize=10000x10000,stats", &job, &capacity));
    assert_true(capacity.items == 0 && capacity.item_bytes >= 100000000);
    assert_fails(cubatch_measure(gpu, "sum", &job, &capacity), CUBATCH_BAD_SHAPE, "float32");

    job.pipeline = open_pipeline(gpu, text);
    assert_ok(cubatch_measure(gpu, NULL, &job, &capacity));
    assert_int_equal(capacity.item_bytes, MIB);
    assert_int_equal(largest_batch_of(gpu, &job, 100, MIB), capacity.items);

    job = bytes_job(new_region(gpu, 4 * KIB), 4 * KIB);
    job.pipeline = open_pipeline(gpu, "stats");
    assert_ok(cubatch_measure(gpu, NULL, &job, &capacity));
    assert_int_equal(largest_batch_of(gpu, &job, 500, 4 * KIB), capacity.items);
    stop_small(gpu, 72 * MIB);
}

TEST(a_piece_that_the_library_refuses_ends_its_item)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *stats = open_pipeline(gpu, "stats");
    struct cubatch_result results[5];
    struct cubatch_job jobs[5];

    for (int i = 0; i < 5; i++) {
        jobs[i] = bytes_job("abc", 3);
        jobs[i].pipeline = stats;
        jobs[i].flags = CUBATCH_MORE_FOLLOWS | (i % 3 ? CUBATCH_CONTINUES : 0);
    }
    jobs[1].input[0].data = NULL;
    assert_fails(cubatch_run_many(gpu, NULL, jobs, 5, results), CUBATCH_BAD_REQUEST, "job 1");
    assert_contains(results[2].message, "continues no item");
    assert_stats_of(&results[4], (const uint8_t *)"abcabc", 6);
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(a_piece_that_the_library_refuses_ends_its_item),
             cmocka_unit_test(an_indivisible_job_is_refused_with_both_figures),
             cmocka_unit_test(items_larger_than_the_budget_are_exact),
             cmocka_unit_test(an_item_in_pieces_is_counted_once_across_a_dead_worker),
             cmocka_unit_test(an_item_that_has_lost_a_piece_gives_no_result),
             cmocka_unit_test(measure_says_how_many_fit_a_batch))

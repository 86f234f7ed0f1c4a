/* The fast way: regions, submit, reap and the descriptor to poll. */
#include "tests/support/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>

#define UNREAPED_MAX 1024
#define PATIENCE_MS 20000

struct client {
    cubatch *gpu;
    cubatch_pipeline *stats;
    uint8_t *bytes;
};

static struct client client_open(uint64_t size)
{
    struct client client = {.gpu = connect_to(&fixture_daemon)};
    uint64_t seed = size;

    client.stats = open_pipeline(client.gpu, "stats");
    client.bytes = new_region(client.gpu, size);
    random_fill_runs(&seed, client.bytes, size);
    return client;
}

/* Job n is the first n bytes. */
static int submit(const struct client *client, uint64_t n, int timeout_ms)
{
    struct cubatch_job job = bytes_job(client->bytes, n);

    job.pipeline = client->stats;
    job.tag = n;
    return cubatch_submit(client->gpu, &job, 1, NULL, timeout_ms);
}

static struct cubatch_result reap_one(const struct client *client)
{
    struct cubatch_result result;
    size_t count = 0;

    assert_ok(cubatch_reap(client->gpu, &result, 1, &count, PATIENCE_MS));
    assert_int_equal(count, 1);
    return result;
}

static bool is_readable(int fd, int timeout_ms)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};

    return poll(&watched, 1, timeout_ms) == 1;
}

TEST(a_full_ring_pushes_back_and_loses_nothing)
{
    static struct cubatch_job jobs[UNREAPED_MAX + 100];
    static bool seen[COUNT(jobs)];
    struct client client = client_open(4096);
    struct cubatch_result result;
    size_t count = 0;

    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = bytes_job(client.bytes, i);
        jobs[i].pipeline = client.stats;
        jobs[i].tag = i;
    }
    assert_fails(cubatch_submit(client.gpu, jobs, COUNT(jobs), &count, 0), CUBATCH_FULL, "reap");
    assert_int_equal(count, UNREAPED_MAX);
    assert_fails(submit(&client, 1, 20), CUBATCH_FULL, "1024");

    /* A blocking call has slots of its own, and takes none of the others' results. */
    assert_ok(cubatch_run(client.gpu, NULL, &jobs[77], &result));
    assert_stats_of(&result, client.bytes, 77);

    for (size_t i = 0; i < COUNT(jobs); i++) {
        result = reap_one(&client);
        assert_in_range(result.tag, 0, COUNT(jobs) - 1);
        assert_false(seen[result.tag]);
        seen[result.tag] = true;
        assert_stats_of(&result, client.bytes, result.tag);
        if (count < COUNT(jobs))
            assert_ok(submit(&client, count++, 0));
    }
    assert_ok(cubatch_reap(client.gpu, &result, 1, &count, 10));
    assert_int_equal(count, 0);
    assert_true(test_daemon_number(&fixture_daemon, "batches", "largest") >= 100);
    cubatch_close(client.gpu);
}

TEST(the_descriptor_is_readable_while_there_are_results)
{
    struct client client = client_open(4096);
    struct cubatch_job job = bytes_job(client.bytes, 9);
    struct cubatch_result result;
    size_t count = 0;
    int fd = -1;

    assert_ok(cubatch_poll_fd(client.gpu, &fd));
    assert_false(is_readable(fd, 0));
    for (uint64_t round = 0; round < 300; round++) {
        assert_ok(submit(&client, round, 0));
        assert_ok(submit(&client, round, 0));
        /* This takes the doorbell's byte, and may take the results from the ring too. */
        if (round % 3 == 0)
            assert_ok(cubatch_run(client.gpu, "stats", &job, NULL));
        for (size_t left = 2; left; left -= count) {
            assert_true(is_readable(fd, PATIENCE_MS));
            assert_ok(cubatch_reap(client.gpu, &result, 1, &count, 0));
            if (count)
                assert_stats_of(&result, client.bytes, round);
        }
    }
    sleep_ms(50);
    assert_ok(cubatch_reap(client.gpu, &result, 1, &count, 0));
    assert_false(is_readable(fd, 20));
    cubatch_close(client.gpu);
}

TEST(submit_stops_at_a_job_that_it_cannot_send)
{
    struct client client = client_open(4096);
    struct client other = client_open(4096);
    struct cubatch_job jobs[] = {bytes_job(client.bytes, 5), bytes_job("ordinary", 8)};
    size_t count = 0;

    jobs[0].pipeline = jobs[1].pipeline = client.stats;
    assert_fails(cubatch_submit(client.gpu, jobs, 2, &count, 0), CUBATCH_BAD_RANGE, "none of this");
    assert_int_equal(count, 1);
    assert_int_equal(reap_one(&client).record.stats.count, 5);

    assert_fails(cubatch_submit(other.gpu, jobs, 1, &count, 0), CUBATCH_BAD_HANDLE,
                 "another connection");
    assert_fails(cubatch_region_free(other.gpu, client.bytes), CUBATCH_BAD_HANDLE, "not the start");
    assert_fails(cubatch_region_free(client.gpu, client.bytes + 1), CUBATCH_BAD_HANDLE,
                 "not the start");

    /* What only the daemon can judge comes back as the job's result. */
    assert_ok(submit(&client, 4097, 0));
    assert_int_equal(reap_one(&client).status, CUBATCH_BAD_RANGE);
    cubatch_close(other.gpu);
    cubatch_close(client.gpu);
}

TEST(jobs_outlive_their_region_and_pipeline)
{
    struct client client = client_open(4 * MIB);
    const struct cubatch_stats expected = reference_stats(client.bytes, 4 * MIB);

    for (int i = 0; i < 40; i++)
        assert_ok(submit(&client, 4 * MIB, 0));
    cubatch_pipeline_close(client.stats);
    assert_ok(cubatch_region_free(client.gpu, client.bytes));
    assert_fails(cubatch_region_free(client.gpu, client.bytes), CUBATCH_BAD_HANDLE, "");
    for (int i = 0; i < 40; i++) {
        struct cubatch_result result = reap_one(&client);

        assert_int_equal(result.status, CUBATCH_OK);
        assert_memory_equal(&result.record.stats, &expected, sizeof expected);
    }
    cubatch_close(client.gpu);
}

TEST(regions_start_as_zeros_and_leave_nothing_behind)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_result result;
    void *data = NULL;

    for (uint64_t size = 1; size < 200000; size += 997) {
        struct cubatch_job job = bytes_job(data = new_region(gpu, size), size);

        assert_ok(cubatch_run(gpu, "stats", &job, &result));
        assert_int_equal(result.record.stats.max, 0);
        memset(data, 0xFF, size);
        assert_ok(cubatch_region_free(gpu, data));
    }
    assert_fails(cubatch_region_alloc(gpu, 0, &data), CUBATCH_BAD_REQUEST, "empty");
    assert_fails(cubatch_region_alloc(gpu, UINT64_C(1) << 50, &data), CUBATCH_LIMIT, "too large");
    assert_fails(cubatch_region_alloc(gpu, UINT64_MAX, &data), CUBATCH_LIMIT, "too many");
    assert_null(data);
    assert_status_becomes(&fixture_daemon, "regions", "bytes", 0);
    assert_status_becomes(&fixture_daemon, "regions", "unpinned_bytes", 0);
    cubatch_close(gpu);
}

/* Stopping the worker makes sure that both clients' jobs are waiting when it looks. */
TEST(clients_with_different_parameters_share_launches)
{
    const struct shape images[] = {shape_make(FORMAT_GRAY, 5, 7, 1),
                                   shape_make(FORMAT_RGB, 9, 4, 3)};
    const char *const texts[] = {"resize=3x2,stats", "resize=11x13:area,stats"};
    const pid_t worker = (pid_t)test_daemon_number(&fixture_daemon, "worker", "pid");
    const double kernels = test_daemon_number(&fixture_daemon, "batches", "kernels");
    const double shared = test_daemon_number(&fixture_daemon, "batches", "shared");
    struct client clients[] = {client_open(4096), client_open(8192)};
    struct cubatch_job jobs[2];

    for (int i = 0; i < 2; i++) {
        jobs[i] = image_job(&images[i], clients[i].bytes, NULL, 0);
        jobs[i].pipeline = open_pipeline(clients[i].gpu, texts[i]);
    }
    assert_true(worker > 0);
    sleep_ms(100);
    assert_int_equal(kill(worker, SIGSTOP), 0);
    sleep_ms(100);
    for (int i = 0; i < 20; i++)
        assert_ok(cubatch_submit(clients[i % 2].gpu, &jobs[i % 2], 1, NULL, 0));
    assert_int_equal(kill(worker, SIGCONT), 0);
    for (int i = 0; i < 20; i++) {
        struct cubatch_result result = reap_one(&clients[i % 2]);
        struct shape out;
        uint8_t *expected =
            required(reference_run(texts[i % 2], &images[i % 2], clients[i % 2].bytes, &out));

        assert_memory_equal(&result.record.stats, expected, sizeof result.record.stats);
        free(expected);
    }
    assert_int_equal(test_daemon_number(&fixture_daemon, "batches", "kernels") - kernels, 2);
    assert_int_equal(test_daemon_number(&fixture_daemon, "batches", "shared") - shared, 1);
    cubatch_close(clients[0].gpu);
    cubatch_close(clients[1].gpu);
}

static void *reap_for_ever(void *gpu)
{
    struct cubatch_result result;
    size_t count = 0;

    return cubatch_reap(gpu, &result, 1, &count, -1) == CUBATCH_DISCONNECTED ? gpu : NULL;
}

TEST(disconnecting_ends_every_wait_and_keeps_the_regions)
{
    struct client client = client_open(4096);
    const struct cubatch_stats before = reference_stats(client.bytes, 4096);
    pthread_t threads[3];

    for (size_t i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, reap_for_ever, client.gpu), 0);
    sleep_ms(20);
    cubatch_disconnect(client.gpu);
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *outcome = NULL;

        assert_int_equal(pthread_join(threads[i], &outcome), 0);
        assert_non_null(outcome);
    }
    assert_status_becomes(&fixture_daemon, "regions", "count", 0);
    assert_int_equal(reference_stats(client.bytes, 4096).sum, before.sum);
    assert_fails(submit(&client, 1, 0), CUBATCH_DISCONNECTED, "connect again");
    cubatch_disconnect(NULL);
    cubatch_close(client.gpu);
}

FIXTURE_MAIN(cmocka_unit_test(disconnecting_ends_every_wait_and_keeps_the_regions),
             cmocka_unit_test(a_full_ring_pushes_back_and_loses_nothing),
             cmocka_unit_test(the_descriptor_is_readable_while_there_are_results),
             cmocka_unit_test(submit_stops_at_a_job_that_it_cannot_send),
             cmocka_unit_test(jobs_outlive_their_region_and_pipeline),
             cmocka_unit_test(regions_start_as_zeros_and_leave_nothing_behind),
             cmocka_unit_test(clients_with_different_parameters_share_launches))

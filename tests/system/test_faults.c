/* When a process dies or forks: the daemon, its worker, or a client. */
#include "tests/support/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(no_daemon_is_a_clear_error)
{
    char long_path[200] = {0};
    cubatch *gpu = NULL;

    assert_fails(cubatch_connect("/nonexistent/socket", &gpu), CUBATCH_NO_DAEMON,
                 "/nonexistent/socket");
    assert_fails(cubatch_connect(memset(long_path, 'x', 199), &gpu), CUBATCH_BAD_REQUEST,
                 "107 bytes");
    assert_null(gpu);
}

struct blocked {
    pthread_t thread;
    cubatch *gpu;
    struct cubatch_job job;
    int kind;
    int status;
};

static void *block(void *argument)
{
    struct blocked *call = argument;
    void *region = NULL;

    call->status = call->kind == 0   ? cubatch_run(call->gpu, NULL, &call->job, NULL)
                   : call->kind == 1 ? cubatch_submit(call->gpu, &call->job, 1, NULL, -1)
                                     : cubatch_region_alloc(call->gpu, 1, &region);
    return NULL;
}

/* SIGPIPE is left at its default, so raising it would end the test. */
TEST(a_dead_daemon_ends_every_wait)
{
    struct test_daemon daemon;
    struct blocked calls[9];
    struct cubatch_result result;
    struct pollfd watched = {.events = POLLIN};
    size_t count = 0;
    char *json = NULL;

    assert_true(test_daemon_start(&daemon, fixture_backend, NULL));
    cubatch *gpu = connect_to(&daemon);
    cubatch *idle = connect_to(&daemon);
    struct cubatch_job job = bytes_job(new_region(gpu, 64), 64);

    job.pipeline = open_pipeline(gpu, "stats");
    assert_ok(cubatch_poll_fd(idle, &watched.fd));
    assert_int_equal(kill(worker_of(&daemon), SIGSTOP), 0);
    sleep_ms(100);
    while (cubatch_submit(gpu, &job, 1, NULL, 0) == CUBATCH_OK)
        job.tag++;
    for (size_t i = 0; i < COUNT(calls); i++) {
        calls[i] = (struct blocked){.gpu = gpu, .job = job, .kind = (int)i % 3};
        assert_int_equal(pthread_create(&calls[i].thread, NULL, block, &calls[i]), 0);
    }
    sleep_ms(100);
    assert_true(test_daemon_stop(&daemon, SIGKILL));

    for (size_t i = 0; i < COUNT(calls); i++) {
        assert_int_equal(pthread_join(calls[i].thread, NULL), 0);
        assert_int_equal(calls[i].status, CUBATCH_DISCONNECTED);
    }
    for (uint64_t i = 0; i < job.tag; i++) {
        assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
        assert_int_equal(result.status, CUBATCH_DISCONNECTED);
    }
    assert_fails(cubatch_reap(gpu, &result, 1, &count, -1), CUBATCH_DISCONNECTED, "connect again");
    assert_int_equal(poll(&watched, 1, 20000), 1);
    assert_fails(cubatch_daemon_status(idle, &json), CUBATCH_DISCONNECTED, "stopped");
    assert_fails(cubatch_reap(idle, &result, 1, &count, 0), CUBATCH_DISCONNECTED, "stopped");
    cubatch_close(idle);
    cubatch_close(gpu);
}

/* Returns how many of 100 jobs succeed. The rest must be disconnected. */
static int stop_under_load(const char *options)
{
    struct test_daemon daemon;
    struct cubatch_result result;
    size_t count = 0;
    int reaped = 0;
    int right = 0;

    assert_true(test_daemon_start(&daemon, fixture_backend, options));
    cubatch *gpu = connect_to(&daemon);
    struct cubatch_job job = bytes_job(new_region(gpu, 4 * MIB), 4 * MIB);

    job.pipeline = open_pipeline(gpu, "stats");
    for (int i = 0; i < 100; i++) {
        job.flags = i % 10 ? 0 : CUBATCH_AFTER_EARLIER;
        assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
    }
    assert_true(test_daemon_stop(&daemon, SIGTERM));
    for (; cubatch_reap(gpu, &result, 1, &count, -1) == CUBATCH_OK; reaped++) {
        assert_true(result.status == CUBATCH_DISCONNECTED || result.record.stats.count == 4 * MIB);
        right += result.status == CUBATCH_OK;
    }
    assert_int_equal(reaped, 100);
    cubatch_close(gpu);
    return right;
}

TEST(the_daemon_stops_cleanly_under_load)
{
    assert_int_equal(stop_under_load("--drain-ms 60000"), 100);
    stop_under_load("--drain-ms 0");
}

TEST(a_new_worker_finishes_each_job_once)
{
    enum {
        KILLS = 4,
        JOBS = 200
    };
    const uint64_t sizes[] = {100, 2 * MIB};
    struct cubatch_stats expected[2];
    struct test_daemon daemon;
    uint64_t seed = 1;

    assert_true(test_daemon_start(&daemon, fixture_backend, NULL));
    cubatch *gpu = connect_to(&daemon);
    cubatch_pipeline *stats = open_pipeline(gpu, "stats");
    uint8_t *bytes = new_region(gpu, sizes[1]);

    random_fill_runs(&seed, bytes, sizes[1]);
    for (int i = 0; i < 2; i++)
        expected[i] = reference_stats(bytes, sizes[i]);
    for (int kill_number = 0; kill_number < KILLS; kill_number++) {
        const pid_t worker = worker_of(&daemon);
        struct cubatch_result result;
        bool seen[JOBS] = {0};
        size_t count = 0;

        for (uint64_t tag = 0; tag < JOBS; tag++) {
            struct cubatch_job job = bytes_job(bytes, sizes[tag % 2]);

            job.pipeline = stats;
            job.tag = tag;
            assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
        }
        for (int i = 0; i < JOBS; i++) {
            if (i == kill_number * 20)
                assert_int_equal(kill(worker, SIGKILL), 0);
            assert_ok(cubatch_reap(gpu, &result, 1, &count, 60000));
            assert_int_equal(count, 1);
            assert_false(seen[result.tag]);
            seen[result.tag] = true;
            assert_memory_equal(&result.record.stats, &expected[result.tag % 2],
                                sizeof expected[0]);
        }
        assert_true(run_mixed_jobs(gpu, seed++, 6));
        assert_ok(cubatch_reap(gpu, &result, 1, &count, 0));
        assert_int_equal(count, 0);
    }
    assert_int_equal(test_daemon_number(&daemon, "worker", "restarts"), KILLS);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

static bool use_buffers_for_ever(cubatch *gpu)
{
    static uint8_t bytes[300000];
    cubatch_buffer buffer = 0;

    while (!cubatch_buffer_alloc(gpu, sizeof bytes, &buffer) &&
           !cubatch_buffer_upload(gpu, buffer, 0, bytes, sizeof bytes))
        continue;
    return false;
}

TEST(killed_clients_leave_nothing_behind)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    uint64_t seed = 2;

    /* First, so that whatever the driver opens late is open. */
    assert_true(run_mixed_jobs(gpu, seed, 30));
    cubatch_close(gpu);
    assert_status_becomes(&fixture_daemon, "regions", "count", 0);
    sleep_ms(100);
    const int descriptors = count_descriptors(&fixture_daemon);

    gpu = connect_to(&fixture_daemon);
    for (int i = 0; i < 100; i++) {
        pid_t child = fork();
        cubatch *own = NULL;

        if (child == 0)
            _exit(cubatch_connect(fixture_daemon.socket, &own) ||
                  !(i % 3 ? run_mixed_jobs(own, seed, UINT32_MAX) : use_buffers_for_ever(own)));
        assert_true(child > 0 && run_mixed_jobs(gpu, seed, 1 + random_below(&seed, 6)));
        assert_int_equal(kill(child, SIGKILL), 0);
        assert_int_equal(waitpid(child, NULL, 0), child);
        random_next(&seed);
    }
    cubatch_close(gpu);
    assert_nothing_left(&fixture_daemon, descriptors);
}

static bool child_copes(cubatch *inherited, unsigned index)
{
    struct cubatch_job job = bytes_job("x", 1);
    cubatch *own = NULL;
    bool refused = cubatch_run(inherited, "stats", &job, NULL) == CUBATCH_FORKED &&
                   strstr(cubatch_last_error(), "fork");

    if (index % 2)
        cubatch_close(inherited);
    return refused && !cubatch_connect(fixture_daemon.socket, &own) &&
           run_mixed_jobs(own, index, 6);
}

TEST(children_connect_anew_and_harm_nothing)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    pid_t children[8];

    assert_true(run_mixed_jobs(gpu, 3, 6));
    for (unsigned i = 0; i < COUNT(children); i++)
        if ((children[i] = fork()) == 0)
            _exit(!child_copes(gpu, i));
    for (unsigned i = 0; i < COUNT(children); i++)
        assert_true(child_succeeded(children[i]));
    assert_true(run_mixed_jobs(gpu, 4, 6));
    cubatch_close(gpu);
}

static _Noreturn void run_lone_jobs(const struct test_daemon *daemon)
{
    const struct cubatch_job job = bytes_job("abc", 3);
    cubatch *gpu = NULL;

    for (int status = cubatch_connect(daemon->socket, &gpu); !status;)
        status = cubatch_run(gpu, "stats", &job, NULL);
    _exit(EXIT_FAILURE);
}

TEST(strict_shares_do_not_wait_for_a_client_that_stops_or_dies)
{
    static struct cubatch_job jobs[1000];
    static struct cubatch_result results[COUNT(jobs)];
    struct test_daemon daemon;

    assert_true(test_daemon_start(&daemon, fixture_backend, "--shares strict"));
    for (unsigned round = 0; round < 10; round++) {
        const pid_t child = fork();
        int status = 0;

        if (child == 0)
            run_lone_jobs(&daemon);
        assert_true(child > 0);

        cubatch *gpu = connect_to(&daemon);
        uint8_t *bytes = new_region(gpu, COUNT(jobs));
        random_fill(&(uint64_t){round}, bytes, COUNT(jobs));
        for (size_t i = 0; i < COUNT(jobs); i++)
            jobs[i] = bytes_job(bytes, i);
        sleep_ms(20);
        for (int pass = 0; pass < 4; pass++) {
            assert_ok(cubatch_run_many(gpu, "stats", jobs, COUNT(jobs), results));
            for (size_t i = 0; i < COUNT(jobs); i++)
                assert_stats_of(&results[i], bytes, i);
            if (pass == 1)
                assert_int_equal(kill(child, round % 2 ? SIGKILL : SIGSTOP), 0);
        }
        cubatch_close(gpu);
        assert_int_equal(kill(child, SIGKILL), 0);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status));
    }
    assert_int_equal(test_daemon_number(&daemon, "worker", "restarts"), 0);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

FIXTURE_MAIN(cmocka_unit_test(strict_shares_do_not_wait_for_a_client_that_stops_or_dies),
             cmocka_unit_test(no_daemon_is_a_clear_error),
             cmocka_unit_test(a_dead_daemon_ends_every_wait),
             cmocka_unit_test(the_daemon_stops_cleanly_under_load),
             cmocka_unit_test(a_new_worker_finishes_each_job_once),
             cmocka_unit_test(killed_clients_leave_nothing_behind),
             cmocka_unit_test(children_connect_anew_and_harm_nothing))
